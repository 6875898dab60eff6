"""An exported model: all that it takes to predict, and nothing else of its site."""

from sottovoce.client.using.personal.model import Personal
from sottovoce.common.records import Record
from sottovoce.common.results.model import Model
from sottovoce.common.storage.formats import Format, as_stored


class Portable(Record, frozen=True):
    """`secret` and `attachment` are the shared key's."""

    model: Model
    secret: bytes
    attachment: bytes | None
    personal: Personal | None


PORTABLE = Format("export", Portable, earlier={1: as_stored}, private=True)
