"""Pieces of text for messages and the terminal."""

from collections.abc import Iterable, Sequence


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """Indented columns: the first flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )


def printable(text: str) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(letter if letter.isprintable() else "�" for letter in text)


def listed(items: Iterable[object], most: int = 10) -> str:
    every = items if isinstance(items, Sequence) else list(items)
    shown = ", ".join(map(str, every[:most]))
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
