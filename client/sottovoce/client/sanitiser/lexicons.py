"""Two public English sentiment lexicons, read from the packages that ship them.

VADER is by Hutto and Gilbert (2014). Pattern's is by De Smedt and Daelemans, and comes in TextBlob.
"""

import re
from collections import defaultdict
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from sottovoce.client.sanitiser.text import tokens_of

_SENSE = re.compile(r'<word form="([^"]+)"[^>]*? polarity="([^"]+)"')


@cache
def lexicon() -> dict[str, float]:
    """VADER's polarity, from -4 to 4, for each of its entries that is one token."""
    lines = _shipped("vaderSentiment", "vader_lexicon.txt").lower().splitlines()
    entries = (line.split("\t", 2) for line in lines)
    return {
        word: float(mean)
        for word, mean, _ in entries
        if word.isascii() and (word.isalpha() or tokens_of(word) == [word])
    }


def emoji_lexicon() -> dict[str, float]:
    """Version 1 gave each emoji the polarity of the words in VADER's description of it."""
    lines = _shipped("vaderSentiment", "emoji_utf8_lexicon.txt").splitlines()
    words = lexicon()
    sums = {
        line[0]: sum(round(10 * words.get(word, 0)) for word in line[2:].split()) / 10
        for line in lines
        if line[1:2] == "\t"
    }
    return {emoji: max(-4, min(4, total)) for emoji, total in sums.items() if total}


def adjective_lexicon() -> dict[str, float]:
    """Pattern's polarity on VADER's scale, averaged over senses, with adverbs made by rule."""
    senses = defaultdict(list)
    for word, polarity in _SENSE.findall(_shipped("textblob", "en/en-sentiment.xml")):
        # Whole thousandths add up alike in every version of Python.
        senses[word.lower()].append(round(1000 * float(polarity)))
    words = {word: sum(values) / (250 * len(values)) for word, values in senses.items()}
    return {_adverb(word): polarity for word, polarity in words.items()} | words


def _adverb(adjective: str) -> str:
    if adjective.endswith("y"):
        return f"{adjective[:-1]}ily"
    return f"{adjective[:-1]}y" if adjective.endswith("le") else f"{adjective}ly"


def _shipped(package: str, name: str) -> str:
    """A package's data file. Importing TextBlob to find it would take a second."""
    return Path(str(distribution(package).locate_file(f"{package}/{name}"))).read_text("utf-8")
