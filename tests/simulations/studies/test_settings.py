import pytest

from sottovoce.common.errors import SottovoceError
from sottovoce.simulations import Settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"positions": (1,)}, "positions must be"),
        ({"hashes": ()}, "at least one value for hashes"),
        ({"classifiers": ("tree",)}, "must be among"),
        ({"epsilons": (float("nan"),)}, "ε must be"),
        ({"owner_counts": (1,)}, "number of owners"),
        ({"folds": 1}, "number of folds"),
    ],
)
def test_bad_settings_are_refused_before_any_work(settings, message):
    with pytest.raises(SottovoceError, match=message):
        Settings(**settings)
