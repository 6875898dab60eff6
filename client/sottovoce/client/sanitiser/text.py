"""What a token is: how text is normalised, and the pattern that cuts it."""

import html
import re
import unicodedata

import polars as pl

_APOSTROPHES = "`´ʼ‘’′"
# Soft hyphen, Arabic tatweel, joiners, direction marks, variation selectors, byte-order mark.
_INVISIBLE = "\xad\u061c\u0640\u200c-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff"
_ENTITY = re.compile(r"&#?[0-9A-Za-z]{1,8};")
_APOSTROPHE = re.compile(f"[{_APOSTROPHES}]")
_IGNORED = re.compile(f"[{_INVISIBLE}]")

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[\p{{L}}\p{{N}}--[{_UNSPACED}]]"
_WORD = rf"{_LETTER}[{_LETTER}\p{{M}}]*"
MARKUP = ("<br", "://")  # matched, so that they are not misread, and then dropped
TOKEN = "|".join(
    [
        rf"{_WORD}(?:'{_WORD})*",
        rf"[[{_UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*",
        r"<br(?-u:\b)|://",
        r"[:;=][-']?(?:[()/]|[dp](?-u:\b))|<3",
        r"[!?.,;。、،؛؟।]",
        r"\p{Regional_Indicator}{2}|[\p{So}\p{Extended_Pictographic}]",
    ]
)


def normalise(text: str) -> str:
    """One spelling for texts that differ only in case, composition, width or escaping."""
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    text = _IGNORED.sub("", _APOSTROPHE.sub("'", text))
    folded = unicodedata.normalize("NFKC", text).casefold()
    # Folding leaves Turkish İ as an i with a second dot.
    return unicodedata.normalize("NFKC", folded.replace("i\u0307", "i"))


def normalise_all(texts: pl.Series) -> pl.Series:
    """`normalise` for each text. Most need only ASCII's lower case, which is far quicker."""
    unusual = texts.str.contains(r"[&`[:^ascii:]]").arg_true()
    normal = [normalise(text) for text in texts.gather(unusual).to_list()]
    return texts.str.to_lowercase().scatter(unusual, pl.Series(normal, dtype=pl.String))
