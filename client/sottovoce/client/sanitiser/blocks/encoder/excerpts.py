"""The tokens of a document that the model reads."""

import html
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from sottovoce.client.sanitiser.blocks.encoder.weights import Floats
from sottovoce.common.features.encoders.defaults import Recipe

Tokens = NDArray[np.int64]

_END_CHARACTERS = 5000  # of a longer document, only so many at each end are looked at
_ENTITY = re.compile(r"&#?[0-9A-Za-z]{1,8};")
# Line breaks, links and handles take tokens and hold no opinion. Surrogates are not text.
_CLUTTER = re.compile(r"(?a:<br ?/?>|https?://[!-~]+|(?<!\w)@\w+)|[\ud800-\udfff]")

# A token counts from this many standard deviations along the line from blame to praise. Short
# sentences are shrunk towards nothing, and the first and last, which often sum up, start ahead.
# Together they gained a point over a text's two ends, on samples of imdb's training file.
_NEUTRAL = 2
_SHRINKAGE = 5
_CLOSING_BONUS = 0.15


class Excerpter:
    def __init__(self, path: Path, recipe: Recipe, words: Floats, *, tokens: int) -> None:
        self._tokenizer = Tokenizer.from_file(path).compile()
        self._lower_case = recipe.lower_case
        start, end = self._tokenizer.encode("", padding=None, truncation=None).ids
        prompt = recipe.prompt.rstrip()
        self._space = recipe.prompt[len(prompt) :]  # some tokenizers join it to the next word
        self.opening = np.array([start, *self._tokenise(prompt)])
        self._closing = np.array([end])
        self._room = tokens - len(self.opening) - 1
        if self._room < 1 or self._tokenizer.get_vocab_size() > len(words):
            raise ValueError("the prompt or the tokenizer does not fit the weights")
        self._stops = self._tokenise(". ! ?")
        self._strengths = (
            _strengths(words, *map(self._tokenise, recipe.poles)) if recipe.poles else None
        )

    def excerpt(self, text: str) -> Tokens:
        if len(text) > 2 * _END_CHARACTERS:
            text = f"{text[:_END_CHARACTERS]} {text[-_END_CHARACTERS:]}"
        text = _CLUTTER.sub(" ", _ENTITY.sub(lambda entity: html.unescape(entity[0]), text))
        tokens = self._tokenise(self._space + " ".join(text.split()))
        if len(tokens) > self._room:
            tokens = tokens[self._kept(tokens)]
        return np.concatenate([self.opening, tokens, self._closing])

    def _kept(self, tokens: Tokens) -> Tokens:
        """The places of the most opinionated sentences or, with no poles, of the two ends."""
        if self._strengths is None:
            head = self._room // 3
            return np.concatenate([np.arange(head), np.arange(head - self._room, 0)])
        stops = np.isin(tokens, self._stops)
        sentences = np.concatenate([[0], np.cumsum(stops[:-1] & ~stops[1:])])
        sizes = np.bincount(sentences)
        worth = np.bincount(sentences, self._strengths[tokens]) / (sizes + _SHRINKAGE)
        worth[0] += _CLOSING_BONUS / 2
        worth[-2:] += _CLOSING_BONUS / 2
        worth[-1] += _CLOSING_BONUS / 2
        # A sentence that does not fit, as a text without stops is, keeps its two ends.
        places = np.arange(len(tokens)) - (np.cumsum(sizes) - sizes)[sentences]
        inward = np.minimum(2 * places, sizes[sentences] - 1 - places)
        return np.sort(np.lexsort((inward, sentences, -worth[sentences]))[: self._room])

    def _tokenise(self, text: str) -> Tokens:
        encoding = self._tokenizer.encode(
            text.lower() if self._lower_case else text,
            add_special_tokens=False,
            encode_special_tokens=True,  # "[SEP]" in a document is text
            padding=None,
            truncation=None,
        )
        return np.array(encoding.ids, dtype=np.int64)


def _strengths(words: Floats, praise: Tokens, blame: Tokens) -> NDArray[np.float64]:
    """How much opinion each token carries, by the model's own word embeddings."""
    centred = words - words.mean(axis=0, dtype=np.float64)
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None]
    # Not BLAS, and rounded, so that neither threads nor processors change which sentence wins.
    along = np.einsum("ij,j->i", centred, centred[praise].mean(0) - centred[blame].mean(0))
    strengths: NDArray[np.float64] = np.abs(along - along.mean()) / along.std() - _NEUTRAL
    return strengths.clip(min=0).round(2)
