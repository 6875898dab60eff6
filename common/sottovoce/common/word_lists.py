"""How a spec names a dictionary's word list, without holding any of its words."""

import re

from sottovoce.common.errors import SottovoceError

PUBLIC = "vader"

# A dictionary's dense columns: the sum of the list's own scores, and the number of its entries.
DICTIONARY_COLUMNS = 2

_PUBLIC_POSITIONS = 2**14
_NAME = re.compile(r"([1-9][0-9]{0,6})-[0-9a-f]{32}")


def word_list_name(entries: int, digest: str) -> str:
    return f"{entries}-{digest[:32]}"


def positions_for(name: str) -> int:
    """Each entry has one position, and another for when it is negated."""
    if name == PUBLIC:
        return _PUBLIC_POSITIONS
    if not (match := _NAME.fullmatch(name)):
        raise SottovoceError(
            "the coordinator takes a word list's name, never the list itself; "
            "an owner gets the name from `sottovoce dictionary LIST`"
        )
    return 2 * int(match[1])
