import shutil

import pytest

from tests.auditor.run.runs import make_run


@pytest.fixture(scope="session")
def private_run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("private") / "run")


@pytest.fixture(scope="session")
def exact_run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("exact") / "run", exact=True)


@pytest.fixture
def copy(private_run, tmp_path):
    """A private run that a test may damage."""
    return shutil.copytree(private_run, tmp_path / "copy")
