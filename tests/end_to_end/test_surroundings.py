"""The command among closed streams, terminals, other encodings, full disks and signals."""

import os
import pty
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from tests.conftest import SOTTOVOCE
from tests.test_stored_files import STORED

ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m"


@pytest.fixture
def shell(tmp_path):
    """Run a line in a folder that has a `site` with a model, and the documents `new.csv`."""
    shutil.copytree(STORED / "site", tmp_path / "site")
    (tmp_path / "new.csv").write_text(f"id,text\n1,lovely {ESCAPES} stay 👩‍💻\n", encoding="utf-8")

    def run(line, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        script = f'sottovoce() {{ "$0" "$@"; }}; {line}'
        return subprocess.run(["sh", "-c", script, SOTTOVOCE], cwd=tmp_path, timeout=120, **options)

    return run


def on_a_terminal(shell, line):
    screen, terminal = pty.openpty()
    shell(line, stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while data := os.read(screen, 4096):
            shown += data
    os.close(screen)
    return shown.decode()


def test_output_that_is_not_utf8_spells_out_what_it_lacks(shell):
    done = shell("export PYTHONIOENCODING=ascii; sottovoce budget site && sottovoce init --help")
    assert (done.returncode, done.stderr) == (0, b"") and "epsilon" in done.stdout.decode("ascii")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sottovoce predict site - <&-", "standard input is closed"),
        ("sottovoce predict site new.csv >&-", "standard output is closed"),
        ("sottovoce budget site --json >&-", "standard output is closed"),
        ("ulimit -f 0; sottovoce budget site --json >out", "standard output: File too large"),
        ("ulimit -f 0; sottovoce predict site new.csv --out o.csv", "o.csv: File too large"),
        ("ulimit -f 0; sottovoce enrol new --name a", "/new/identity.key: File too large"),
    ],
)
def test_a_failure_is_a_plain_message_that_says_where(shell, tmp_path, line, message):
    done = shell(line)
    said = done.stderr.decode().splitlines()[-1]
    assert done.returncode == 1 and said.startswith("sottovoce: ") and message in said
    assert {path.name for path in tmp_path.iterdir()} <= {"site", "new.csv", "out"}


def test_streams_that_are_not_needed_may_be_closed(shell, tmp_path):
    assert shell("sottovoce predict site new.csv --out o.csv <&- >&- 2>&-").returncode == 0
    assert len((tmp_path / "o.csv").read_bytes().splitlines()) == 2
    assert shell("sottovoce budget missing 2>&-").stdout == b""


def test_a_terminal_gets_no_escapes_and_a_pipe_gets_the_data_unchanged(shell):
    lines = ["predict site new.csv", f"budget '{ESCAPES}'", f"budget site '{ESCAPES}'"]
    shown = on_a_terminal(shell, "; ".join(f"NO_COLOR=1 sottovoce {line}" for line in lines))
    assert shown.count("�]0;title��[2J�31m") == 3 and "👩‍💻" in shown
    assert not set(shown) & set("\x1b\x07\x9b")
    assert ESCAPES in shell("sottovoce predict site new.csv").stdout.decode()


@pytest.mark.parametrize(("before", "status"), [([], 129), (["nohup"], 0)])
def test_a_hang_up_leaves_no_draft_and_nohup_still_works(shell, tmp_path, before, status):
    words = [*before, SOTTOVOCE, "predict", "site", "-", "--out", "o.csv"]
    with subprocess.Popen(
        words,
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        while not list(tmp_path.glob(".*.part")):
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.05)
        process.send_signal(signal.SIGHUP)
        process.communicate(b"A lovely stay\nA dirty room\n", timeout=60)
    assert process.returncode == status and not list(tmp_path.glob(".*.part"))
    assert (tmp_path / "o.csv").exists() == (status == 0)
