"""Where the parties meet, and how long they wait for one another."""

import ipaddress
import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from sottovoce.common.errors import SottovoceError

_FORM = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*)):(\d{1,5})", re.ASCII)

JOIN_SECONDS = 3600.0
ROUND_SECONDS = 600.0


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        """The host as a number, or None if it is a name."""
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None


def parse_address(text: str) -> Address:
    if found := _FORM.fullmatch(text):
        address = Address(found[1] or found[2], int(found[3]))
        if 0 < address.port < 2**16 and (found[2] or (address.ip and ":" in address.host)):
            return address
    raise SottovoceError(
        f"{text[:80]!r} is not an address; write HOST:PORT, such as sottovoce.example.org:9443, "
        "with an IPv6 host in square brackets"
    )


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
