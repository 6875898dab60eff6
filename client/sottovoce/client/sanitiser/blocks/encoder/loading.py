"""Getting an encoder onto this machine, and loading the one that a spec pins."""

import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.encoders import files, locating
from sottovoce.common.features.encoders.locating import read_folder
from sottovoce.common.features.encoders.pin import (
    UNPUBLISHED,
    EncoderPin,
    describe_encoder,
    stated_pin,
)
from sottovoce.common.output.progress import log
from sottovoce.common.storage.files import StrPath, write_file

if TYPE_CHECKING:
    from sottovoce.client.sanitiser.blocks.encoder.runtime import Encoder


def obtain_encoder(name: StrPath) -> EncoderPin:
    """Make a default, a hub model or a folder ready for use on this machine, and pin it.

    It may download, so `name` must be the owner's own word, and never a federation file's.
    """
    locating.require_extra()
    pin = stated_pin(name)
    if pin is None:
        folder = locating.folder_named(name)
        model = read_folder(folder) if folder else read_folder(download(str(name)), str(name))
        pin, path = model.pin, model.path.resolve()
        if _noted(pin) != path:
            _note(pin).parent.mkdir(parents=True, exist_ok=True)
            write_file(_note(pin), os.fsencode(path))
    elif pin.name != UNPUBLISHED and _find(pin) is None:
        download(pin.name)
    load(pin)
    return pin


def download(name: str) -> Path:
    """The folder of a default or a hub model. This is the only call that uses the network."""
    if here := locating.cached(name):
        return here
    from huggingface_hub import snapshot_download

    repository, revision = locating.source_of(name)
    log.info("Downloading %s", repository)
    try:
        folder = snapshot_download(repository, revision=revision, allow_patterns=list(files.FILES))
    except Exception as error:  # the client passes on its HTTP library's errors too
        raise SottovoceError(
            f"could not download the encoder {repository} ({type(error).__name__}); check the "
            "name and the network, or copy the model's folder here and give its path"
        ) from error
    return Path(folder)


@lru_cache(maxsize=1)
def load(pin: EncoderPin) -> "Encoder":
    """The pinned encoder, from files on this machine. Any other is refused."""
    locating.require_extra()
    folder = _find(pin)
    remedy = "give a folder that holds a copy to `sottovoce encoder FOLDER`"
    if folder is None:
        if pin.name != UNPUBLISHED:
            remedy = f"download it with `sottovoce encoder {pin.name}`, or {remedy}"
        raise SottovoceError(
            f"the encoder is {describe_encoder(pin)}, with digest {pin.digest}, and it is not on "
            f"this machine; {remedy}"
        )
    model = read_folder(folder)
    if (model.pin.digest, model.pin.width) != (pin.digest, pin.width):
        raise SottovoceError(
            f"the encoder in {folder} has digest {model.pin.digest} and width {model.pin.width}, "
            f"where {pin.digest} and {pin.width} are pinned; {remedy}"
        )
    from sottovoce.client.sanitiser.blocks.encoder.runtime import Encoder

    with locating.reading(folder):
        return Encoder(model)


def _find(pin: EncoderPin) -> Path | None:
    """A folder that the owner gave, or the hub client's. A pin's name is never taken as a path."""
    if (folder := _noted(pin)) and not files.missing(folder):
        return folder
    return None if pin.name == UNPUBLISHED else locating.cached(pin.name)


def _noted(pin: EncoderPin) -> Path | None:
    note = _note(pin)
    return Path(os.fsdecode(note.read_bytes())) if note.exists() else None


def _note(pin: EncoderPin) -> Path:
    """The file that holds the path of the folder with this digest."""
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share"
    return Path(data, "sottovoce", "encoders", pin.digest)
