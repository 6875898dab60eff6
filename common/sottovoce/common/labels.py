"""One spelling for each label, so that owners and the coordinator agree on the classes."""

import re
import unicodedata
from decimal import Decimal

_NUMBER = re.compile(r"[+-]?(\d{1,30}([.,]\d{0,30})?|[.,]\d{1,30})(e[+-]?\d{1,2})?", re.ASCII)
# Zero-width spaces, direction marks and byte-order marks, which copying and pasting leaves behind.
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))


def normalise_label(label: str) -> str:
    """Remove differences of case, spacing, Unicode form and number spelling (1, 1.0, +1, 1,0)."""
    folded = unicodedata.normalize("NFKC", label.translate(_INVISIBLE)).casefold()
    words = " ".join(unicodedata.normalize("NFKC", folded).split())
    words = re.sub(r"(?<=[^\W\d])\.$", "", words)  # a full stop typed after a word
    number = words.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(number):
        return words
    digits = f"{Decimal(number.replace(',', '.')):f}"
    if "." in digits:
        digits = digits.rstrip("0").rstrip(".")
    return "0" if digits == "-0" else digits
