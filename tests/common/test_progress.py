import io
import re
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from sottovoce.common.output import advance, log, show_progress, step


@pytest.fixture
def clock(monkeypatch):
    fake = SimpleNamespace(now=0, monotonic=lambda: fake.now, strftime=time.strftime)
    monkeypatch.setattr("sottovoce.common.output.time", fake)
    return fake


def test_a_log_gets_a_few_timestamped_lines(clock, capsys):
    with show_progress(), step("Work", 1000):
        for clock.now in range(1, 101):
            advance(10)
    lines = re.findall(r"^\d\d:\d\d:\d\d (.*)$", capsys.readouterr().err, re.MULTILINE)
    assert lines == ["Work", *(f"Work: {done} of 1,000" for done in (100, 200, 400, 800))]


def test_a_delayed_step_that_ends_early_is_never_seen(clock, capsys):
    with show_progress(), step("Work", delay=1):
        advance()
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("verbose", "rounds"), [(False, 0), (True, 3)])
def test_each_note_is_logged_only_on_request(clock, capsys, verbose, rounds):
    with show_progress(verbose=verbose), step("Training"):
        for number in range(3):
            advance(note=f"Round {number}")
    assert capsys.readouterr().err.count("Round") == rounds


def test_a_library_user_gets_the_logger_and_nothing_else(clock, caplog, capsys):
    with caplog.at_level("INFO", "sottovoce"), step("Outer", 2):
        with step("Inner"):
            advance(5)
        clock.now = 10
        advance()
    assert caplog.messages == ["Outer", "Inner", "Outer: 1 of 2"]
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_bar_and_users_text_stays_text(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with show_progress(), step("Reading [bold]\x07", 4):
        advance(2)
        log.info("[/odd] \x07name")
    shown = screen.getvalue()
    assert "Reading [bold]�" in shown and "[/odd] �name" in shown and "\x07" not in shown
    assert "--" in shown or "━━" in shown


def test_rich_is_not_imported_without_a_terminal():
    program = (
        "import sys; from sottovoce.common.output import *\n"
        "with show_progress(), step('Work'): advance()\n"
        "sys.exit('rich' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0
