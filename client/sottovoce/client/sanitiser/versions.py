"""All that differs between versions of the vectors' specification. A released one never changes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from sottovoce.client.sanitiser import faces
from sottovoce.client.sanitiser.lexicons import emoji_lexicon


class Idiom(NamedTuple):
    """One of `negators` negates nothing if one of `words` follows it within `reach` tokens."""

    negators: str
    words: str
    reach: int


class Rules(NamedTuple):
    """A list of tokens is one string, with spaces between them."""

    # Ratings for the tokens that VADER's lexicon lacks, and whether the public word list has them.
    ratings: Callable[[], Mapping[str, float]]
    lists_ratings: bool = False
    # The token for each face that counts only between spaces.
    lone_faces: Mapping[str, str] = {}
    # These end a clause, as punctuation does, so that no cue before them reaches them.
    faces: str = ""
    # The faces that are read as words straight after a negator: "I don't ❤ it".
    verbs: str = ""
    idioms: tuple[Idiom, ...] = ()
    # Whether a text is repaired before anything reads it.
    repairs: bool = False


_UNABLE = "can't cant cannot couldn't couldnt"
# The idioms were chosen on validation data, where "not just" and "can't help" gained nothing.
RULES = {
    1: Rules(ratings=emoji_lexicon),
    2: Rules(
        ratings=faces.RATINGS.copy,
        lists_ratings=True,
        lone_faces=faces.LONE_FACES,
        faces=faces.FACES,
        verbs="❤ ♥ <3",
        idioms=(
            Idiom("not", "only", 1),
            Idiom(_UNABLE, "wait", 1),
            Idiom(_UNABLE, "better happier nicer easier prouder worse enough", 4),
            Idiom("never", "better happier worse", 2),
        ),
    ),
}
RULES[3] = RULES[2]._replace(repairs=True)
