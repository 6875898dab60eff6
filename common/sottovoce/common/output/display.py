"""Pieces of text for messages and the terminal."""

import re
from collections.abc import Iterable, Sequence

# Control characters but tabs and line ends, and the marks that reorder a line.
_CONTROLS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """Indented columns: the first flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )


def terminal_safe(text: str) -> str:
    """Lines with nothing that a terminal would obey. All that a command shows passes here."""
    return _CONTROLS.sub("�", text)


def printable(text: str) -> str:
    """Users' text as one line of visible characters, for a name or a table's cell."""
    return "".join(letter if letter.isprintable() else "�" for letter in text)


def listed(items: Iterable[object], most: int = 10) -> str:
    every = items if isinstance(items, Sequence) else list(items)
    shown = ", ".join(map(str, every[:most]))
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def share(value: float, percent: bool = True) -> str:
    """A fraction as a percentage, never rounded to none or all; or else to three decimals."""
    if not percent:
        return f"{value:.3f}"
    if value in (0, 1):
        return f"{value:.0%}"
    if 0 < value < 0.00001:
        return "<0.001%"
    if 0.9999 < value < 1:
        return ">99.99%"
    if 0 < value < 0.001:
        return f"{value:.3%}"
    return f"{value:.2%}" if 0 < value < 0.01 or value > 0.999 else f"{value:.1%}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
