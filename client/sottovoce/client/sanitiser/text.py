"""What a token is: how text is normalised, and the pattern that cuts it."""

import re
from functools import cache
from typing import Any
from unicodedata import normalize

from sottovoce.client.sanitiser.repairing import without_entities

PUNCTUATION = frozenset("!?.,;。、،؛؟।")
# Matched, so that ":/" is not read as a face nor "br" as a word, and then dropped.
MARKUP = frozenset(["<br", "://"])

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_FACE = r"[:;=][-']?(?:[()/]|[dp]\b)|<3"
_SIGNS = rf"<br\b|://|{_FACE}|[{''.join(sorted(PUNCTUATION))}]"

# A text with none of these characters needs only lower case and PLAIN_TOKEN.
UNUSUAL = r"[&`\x80-\U0010ffff]"
PLAIN_TOKEN = rf"[a-z0-9]+(?:'[a-z0-9]+)*|{_SIGNS}"
# Replacing these first keeps most chunks plain. A space stands for &, so that none is read twice.
COMMON_ENTITIES = {"&amp;": " ", "&quot;": '"', "&lt;": "<", "&gt;": ">"}

_PLAIN = re.compile(PLAIN_TOKEN)
_APOSTROPHE = re.compile("[`´ʼ‘’′]")
# Soft hyphen, Arabic tatweel, joiners, direction marks, variation selectors, byte-order mark.
_INVISIBLE = re.compile(
    "[\xad\u061c\u0640\u200c-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)


def tokens_of(text: str) -> list[str]:
    """The tokens of one text, with MARKUP still among them."""
    text = normalise(text)
    # `regex` would hand the interpreter to another thread at each call, and wait to get it back.
    tokens: list[str] = (
        _PLAIN.findall(text) if text.isascii() else _patterns()[0].findall(text, concurrent=False)
    )
    return tokens


def normalise(text: str) -> str:
    """One spelling for texts that differ only in case, composition, width or escaping."""
    if "&" in text:
        text = without_entities(text)
    if text.isascii():
        return text.lower().replace("`", "'")
    text = _INVISIBLE.sub("", _APOSTROPHE.sub("'", text))
    # Python takes quadratic time to put a run of marks in order, and no language has 31.
    if len(text) > 30:
        text = _patterns()[1].sub(r"\1", text, concurrent=False)
    # Folding leaves Turkish İ as an i with a second dot.
    return normalize("NFC", normalize("NFKD", text).casefold().replace("i\u0307", "i"))


@cache
def _patterns() -> tuple[Any, Any]:
    import regex  # `re` knows neither scripts nor marks

    letter = rf"[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]"
    word = rf"{letter}[{letter}\p{{M}}]*"
    character = r"[\p{L}\p{N}]\p{M}*"
    emoji = r"\p{Regional_Indicator}{2}|[\p{So}\p{Extended_Pictographic}]"
    han = r"[一-鿕]\p{M}*"  # a quick way to what `character` would match
    token = f"{han}|{word}(?:'{word})*|{character}|{_SIGNS}|{emoji}"
    return regex.compile(token, regex.V1), regex.compile(r"([\p{M}ﾞﾟ]{30})[\p{M}ﾞﾟ]+")
