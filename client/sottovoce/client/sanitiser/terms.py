"""Which terms a document has. Every term is a run of symbols from one of a few streams."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.sanitiser import cues
from sottovoce.client.sanitiser.cues import Cues
from sottovoce.client.sanitiser.emphasis import (
    ALL_COMMON,
    HAN,
    LONG,
    NEGATED,
    PREFIX_LENGTH,
    WORD_CUES,
    Grades,
    grades_for,
)
from sottovoce.client.sanitiser.hashing import Digests, digests_of, extended
from sottovoce.client.sanitiser.ragged import Ragged, numbered
from sottovoce.client.sanitiser.text import PUNCTUATION, normalise
from sottovoce.client.sanitiser.tokens import among
from sottovoce.client.sanitiser.versions import RULES
from sottovoce.common.features.languages import LEMMAS, STOP_WORDS
from sottovoce.common.features.spec import Spec

_MARK, _EDGE = "(not)", "(edge)"

# Words on the stop lists that carry sentiment, nearly all of them negations.
_KEPT = {
    "danish": "ej ikke ingen intet uden",
    "dutch": "geen niet niets zonder",
    "english": "against no nor not t ain aren couldn didn doesn don hadn hasn haven isn mightn "
    "mustn needn shan shouldn wasn weren won wouldn",
    "french": "n ne pas",
    "german": "kein keine keinem keinen keiner keines nicht nichts ohne",
    "italian": "non",
    "norwegian": "ikke ikkje ingen ingi inkje uten",
    "portuguese": "nem não sem",
    "russian": "без лучше не нельзя нет ни никогда ничего хорошо",
    "spanish": "nada ni no poco sin",
    "swedish": "ej icke ingen inte utan",
    "turkish": "değil hiç hiçbir hiçbiri",
}


class Runs(NamedTuple):
    """The runs of `length` symbols, one starting at each symbol of a stream.

    A run's grade stands for its weight. Grade 0 marks one that is not a term, such as a run that
    reaches into the next document.
    """

    stream: Ragged
    length: int
    digests: Digests | None  # None for single symbols, which have theirs in `Terms.digests`
    grades: NDArray[np.uint8]


def dropped(spec: Spec) -> frozenset[str]:
    """The tokens that are in no term. Dropping them in `tokenise` is quicker than in `Terms`."""
    marks = frozenset() if spec.punctuation else PUNCTUATION
    if grades_for(spec.weighting) is None:  # plain weightings give one vector in every version
        marks |= frozenset(RULES[spec.version].lone_faces.values())
    return marks | stop_words(spec.language) if spec.stop_words else marks


class Terms:
    """The symbols of a batch.

    First come its words, after stemming or lemmatising. Under emphasis, the last of them stands for
    a document's edge; a prefix for each follows, and then a marked copy of each. Runs of characters
    come last.
    """

    def __init__(
        self, words: list[str], key: SharedKey, spec: Spec, dropping: frozenset[str] = frozenset()
    ) -> None:
        self._spec, self._grades = spec, grades_for(spec.weighting)
        self._kept = ~among(words, dropping) if dropping else None
        edge = [_EDGE] if self._grades else []
        self._words, self._forms = words + edge, base_forms(words, spec) + edge
        tables = [digests_of(self._forms, key)]
        if self._grades is not None:
            self._states: cues.Flags = (self.cues.flags & WORD_CUES | _shapes(self._forms)).astype(
                np.uint8
            )
            mark, prefixes = np.split(digests_of([_MARK, *self._prefixes()], key), [1])
            tables += [prefixes, extended(mark.repeat(len(prefixes), axis=0), tables[0])]
        self._pieces, self._piece_names = None, list[str]()
        if spec.char_ngrams:
            names, pieces = numbered([_pieces(form, *spec.char_ngrams) for form in self._forms])
            self._pieces = Ragged(pieces.values + sum(map(len, tables)), pieces.bounds)
            self._piece_names = names
            tables.append(digests_of(names, key))
        self.digests = np.concatenate(tables)

    @cached_property
    def cues(self) -> Cues:
        return Cues(self._words, self._spec.version, lexicons=self._spec.lexicon)

    def symbols(self) -> list[str]:
        """The text of each symbol."""
        if self._grades is None:
            return self._forms + self._piece_names
        marked = [f"{_MARK} {form}" for form in self._forms]
        return self._forms + self._prefixes() + marked + self._piece_names

    def runs(self, words: Ragged) -> list[list[Runs]]:
        """The runs of a span of documents, in groups whose streams have the same bounds."""
        if self._kept is not None:
            words = words.where(self._kept.take(words.values))
        ngrams = self._emphasised(words, self._grades) if self._grades else self._ngrams(words)
        groups = [list(ngrams)]
        if self._pieces is not None:
            pieces, grade = words.expand(self._pieces), self._grades.piece if self._grades else 1
            groups.append([Runs(pieces, 1, None, np.full(len(pieces.values), grade, np.uint8))])
        return groups

    def _prefixes(self) -> list[str]:
        return [form[:PREFIX_LENGTH] + "-" for form in self._forms]

    def _ngrams(self, words: Ragged) -> Iterator[Runs]:
        shortest, longest = self._spec.ngrams
        inside = np.ones(len(words.values), np.uint8)
        if shortest == 1:
            yield Runs(words, 1, None, inside)
        if longest == 1:
            return
        # Spare words at the end give every word a run, though not one inside a document.
        padded = np.concatenate([words.values, words.values[:1].repeat(longest)])
        singles = self.digests.take(padded, axis=0)
        digests = singles[: len(inside)]
        for length in range(2, longest + 1):
            digests = extended(digests, singles[length - 1 :][: len(inside)])
            inside = inside.copy()
            inside[words.bounds[1:][words.sizes >= length - 1] - (length - 1)] = 0
            if length >= shortest:
                yield Runs(words, length, digests, inside)

    def _emphasised(self, words: Ragged, grades: Grades) -> Iterator[Runs]:
        # How a text opens and closes says much of its sentiment.
        edge = len(self._forms) - 1
        words = words.enclosed(edge)
        states = self._states.take(words.values)
        for runs in self._ngrams(words):
            if runs.length > 1:
                table = grades.pair if runs.length == 2 else grades.longer
                yield runs._replace(grades=runs.grades * table.take(_joint(states, runs.length)))
                continue
            negated = cues.negated(words, self.cues.in_context(words))
            own = (states | negated * np.uint8(NEGATED)).astype(np.intp)
            variants = words.values + len(self._forms)
            variants[negated] += len(self._forms)
            real = words.values != edge
            yield runs._replace(grades=grades.word.take(own) * real)
            yield Runs(Ragged(variants, words.bounds), 1, None, grades.variant.take(own) * real)


def _shapes(forms: list[str]) -> cues.Flags:
    """LONG for a word that has a prefix, and HAN for one in the main block of Han characters."""
    letters = np.array(forms, f"U{PREFIX_LENGTH}").view(np.uint32).reshape(-1, PREFIX_LENGTH)
    han = (letters[:, 0] >= 0x4E00) & (letters[:, 0] <= 0x9FFF)
    shapes: cues.Flags = ((letters[:, -1] != 0) * LONG | han * HAN).astype(np.uint8)
    return shapes


def _joint(states: cues.Flags, length: int) -> cues.Flags:
    """The state of the run that starts at each token."""
    some, every = states & WORD_CUES, states.copy()
    for gap in range(1, length):
        some[:-gap] |= states[gap:] & WORD_CUES
        every[:-gap] &= states[gap:]
    joint: cues.Flags = some | every & HAN | (every & cues.COMMON) * np.uint8(ALL_COMMON)
    return joint


def _pieces(word: str, shortest: int, longest: int) -> list[str]:
    """Runs of characters, bracketed so that none is taken for a word."""
    padded = f"_{word}_"
    return [
        f"[{padded[start : start + length]}]"
        for length in range(shortest, longest + 1)
        for start in range(len(padded) - length + 1)
    ]


@cache
def stop_words(language: str) -> frozenset[str]:
    # The packages made for stop words have long lists, which include "good" and "best".
    from bm25s import stopwords

    listed = map(normalise, getattr(stopwords, f"STOPWORDS_{STOP_WORDS[language]}"))
    kept = _KEPT[language].split()
    return frozenset(word for word in listed if word not in kept and not word.endswith("n't"))


def base_forms(words: list[str], spec: Spec) -> list[str]:
    """The stem or lemma of each word, if the spec asks for either."""
    if spec.stem:
        from Stemmer import Stemmer

        forms = Stemmer(spec.language, 0).stemWords(words)
    elif spec.lemmatise:
        from simplemma import Lemmatizer

        lemmatise, code = Lemmatizer(cache_max_size=0).lemmatize, LEMMAS[spec.language]
        forms = [lemmatise(word, code).casefold() for word in words]
    else:
        return words
    # The lemma of "didn't" is "do", which would lose the negation.
    return [
        form if form and not word.endswith("n't") else word
        for word, form in zip(words, forms, strict=True)
    ]
