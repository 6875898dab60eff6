import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import sottovoce.common  # noqa: F401  (turns Flower's telemetry off before any test imports it)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SOTTOVOCE = str(Path(sys.executable).with_name("sottovoce"))


@pytest.fixture(scope="session", autouse=True)
def _own_data_home(tmp_path_factory):
    """Folders given as encoders are noted there."""
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data-home"))


@pytest.fixture(scope="session")
def data():
    """The folder of public corpora."""
    if not os.environ.get("SOTTOVOCE_DATA"):
        pytest.skip("SOTTOVOCE_DATA is not set")
    return Path(os.environ["SOTTOVOCE_DATA"])


@pytest.fixture(scope="session")
def sottovoce_json():
    """Run the installed command with --json, and return what it printed."""

    def run(*words, status=0):
        done = subprocess.run(
            [SOTTOVOCE, *map(str, words), "--json"], capture_output=True, text=True, timeout=300
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return json.loads(done.stdout)

    return run
