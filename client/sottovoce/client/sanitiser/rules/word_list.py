"""The words, with their scores, from which a dictionary starts. Only owners hold them."""

import hashlib

from sottovoce.common.features.blocks import word_list_name
from sottovoce.common.records import Record, pack
from sottovoce.common.storage.formats import Format


class WordList(Record, frozen=True):
    """`entries` are distinct and sorted. Each is one token, or several with spaces between."""

    entries: tuple[str, ...]
    scores: tuple[float, ...]

    def __repr__(self) -> str:
        return f"WordList({self.name})"

    @property
    def name(self) -> str:
        """How a spec refers to this list. The file's layout and order do not change it."""
        return word_list_name(len(self.entries), hashlib.sha256(pack(self)).hexdigest())


WORD_LIST = Format("words", WordList, private=True)
