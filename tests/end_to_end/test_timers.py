"""The systemd units of examples/systemd are valid, and their command lines make a run."""

import configparser
import shutil
import subprocess
from pathlib import Path

import pytest

from benchmarks.loopback import BIN

UNITS = Path(__file__).parents[2] / "examples" / "systemd"


def installed(name):
    return (UNITS / name).read_text().replace("/opt/sottovoce/bin", str(BIN))


def setting(name, section, key):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(installed(name))
    return unit[section][key]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_units_and_the_timers_agree(tmp_path):
    paths = [tmp_path / unit.name for unit in UNITS.iterdir()]
    for path in paths:
        path.write_text(installed(path.name))
    done = subprocess.run(["systemd-analyze", "verify", *paths], capture_output=True, text=True)
    assert done.returncode == 0 and "sottovoce" not in done.stdout + done.stderr, done.stderr
    ours, theirs = (
        setting(f"sottovoce-{side}.timer", "Timer", "OnCalendar") for side in ("serve", "join")
    )
    assert ours == theirs
