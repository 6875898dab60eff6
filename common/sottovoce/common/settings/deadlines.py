"""How long the parties wait for one another."""

import math
from dataclasses import dataclass

from sottovoce.common.errors import SottovoceError

JOIN_SECONDS = 3600.0
ROUND_SECONDS = 600.0


@dataclass(frozen=True)
class Deadlines:
    """Seconds to wait for all owners to join, and for each round's replies."""

    join: float = JOIN_SECONDS
    round: float = ROUND_SECONDS

    @property
    def endless(self) -> bool:
        """A simulation's owners are never late, and one that fails will not come back."""
        return math.isinf(self.round)


NO_DEADLINES = Deadlines(join=math.inf, round=math.inf)


def check_wait(seconds: float) -> None:
    if not 0 < seconds < math.inf:
        raise SottovoceError(f"a time to wait must be a number of seconds above 0, not {seconds:g}")
