import subprocess
import sys
import threading

import pytest

from sottovoce.common.threads import overlapped


def test_overlapped_work_keeps_its_order_and_runs_one_item_ahead():
    taken, second_done = [], threading.Event()

    def items():
        for item in range(5):
            taken.append(item)
            yield item

    def square(item):
        if item == 0:
            assert second_done.wait(60)
        second_done.set()
        return item**2

    squares = overlapped(square, items())
    assert next(squares) == 0 and taken == [0, 1]
    assert list(squares) == [1, 4, 9, 16]
    assert list(overlapped(square, [])) == []


def test_overlapped_work_raises_its_error_in_turn():
    inverses = overlapped(lambda item: 1 / item, [2, 0])
    assert next(inverses) == 0.5
    with pytest.raises(ZeroDivisionError):
        next(inverses)


def test_a_deferred_module_runs_only_when_it_is_used():
    script = """
import sys
from sottovoce.common.cli.process import tune_process
tune_process()
import numpy, scipy.sparse
assert "numpy.testing._private.utils" not in sys.modules
numpy.testing.assert_equal(1, 1)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
