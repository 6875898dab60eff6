import logging

from sottovoce.common.output import log, show_progress
from sottovoce.simulations.studies.measurements import run_jobs


def test_jobs_are_one_step_and_their_own_progress_is_held_back(capsys):
    jobs = [lambda n=n: log.info("inner") or n for n in range(50)]
    with show_progress():
        assert run_jobs("Work", jobs, 1) == list(range(50))
        assert log.level == logging.INFO
    shown = capsys.readouterr().err
    assert "Work" in shown and "inner" not in shown
