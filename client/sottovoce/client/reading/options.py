"""What a user can say about how to read a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Each option is worked out from the file when it is left out.

    A column is given by its name, in any letter case, or by its number, from 1.
    """

    text_column: str | None = None
    label_column: str | None = None
    owner_column: str | None = None
    author_column: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    thresholds: Sequence[float] | None = None
    """One cuts scores into negative and positive. Two put neutral from the first to the second."""
    score_columns: tuple[str, str] | None = None
    """A positivity and a negativity column, whose difference is the score."""
    label_map: Mapping[str, str] | None = None
    """New names for labels. An empty name leaves the label's rows out."""
