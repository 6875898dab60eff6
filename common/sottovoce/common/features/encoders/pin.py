"""How a federation names its encoder."""

import re

from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.encoders.defaults import DEFAULTS
from sottovoce.common.limits import MAX_ENCODER_WIDTH
from sottovoce.common.records import Record

UNPUBLISHED = "folder"  # the name of a model that came from one, whose path stays on its machine

# With its publisher, so that a mistyped folder or default is not sent to the hub.
HUB_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)

_WRITTEN = re.compile(r"(.+)@([0-9]{1,9})-([0-9a-f]{64})")


class EncoderPin(Record, frozen=True):
    """`digest` covers the model's files and how it is applied. `name` says where to get it."""

    name: str
    digest: str
    width: int

    def __post_init__(self) -> None:
        if default := DEFAULTS.get(self.name):
            if (self.digest, self.width) != (default.digest, default.width):
                raise SottovoceError(
                    f"the encoder is called {self.name}, but is not this release's model of that "
                    "name; use the same release of Sottovoce everywhere"
                )
        elif not (self.name == UNPUBLISHED or HUB_NAME.fullmatch(self.name)):
            raise SottovoceError(
                f"an encoder's name must be {', '.join(DEFAULTS)}, {UNPUBLISHED} or a hub name"
            )
        if not re.fullmatch("[0-9a-f]{64}", self.digest):
            raise SottovoceError("an encoder's digest must have 64 hexadecimal digits")
        if not 1 <= self.width <= MAX_ENCODER_WIDTH:
            raise SottovoceError(f"an encoder's width must be from 1 to {MAX_ENCODER_WIDTH:,}")

    def __str__(self) -> str:
        return f"{self.name}@{self.width}-{self.digest}"


def stated_pin(name: object) -> EncoderPin | None:
    """The pin that needs no files: a default's, or one that was written out by `str`."""
    if not isinstance(name, str):
        return None
    if default := DEFAULTS.get(name):
        return EncoderPin(name, default.digest, default.width)
    match = _WRITTEN.fullmatch(name)
    return EncoderPin(match[1], match[3], int(match[2])) if match else None


def describe_encoder(pin: EncoderPin) -> str:
    if default := DEFAULTS.get(pin.name):
        return f"{pin.name} ({default.repository}, {default.megabytes} MB, {default.licence})"
    return "a model from a folder" if pin.name == UNPUBLISHED else pin.name
