"""Where a coordinator listens, and where owners find it."""

import ipaddress
import re
from typing import NamedTuple

from sottovoce.common.errors import SottovoceError

_FORM = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*)):(\d{1,5})", re.ASCII)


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
