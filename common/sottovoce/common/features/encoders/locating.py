"""From a name to a model's folder on this machine, and to its pin. Nothing here downloads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.encoders import files
from sottovoce.common.features.encoders.architectures import Architecture, read_architecture
from sottovoce.common.features.encoders.defaults import DEFAULTS, Recipe
from sottovoce.common.features.encoders.pin import HUB_NAME, UNPUBLISHED, EncoderPin, stated_pin
from sottovoce.common.storage.files import StrPath

# ONNX Runtime reports to Microsoft, and the hub's client describes its machine, unless these are
# set before they are imported. Every module that leads to either imports this one first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

_EXTRA = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")


class ModelFolder(NamedTuple):
    path: Path
    architecture: Architecture
    recipe: Recipe
    pin: EncoderPin


def pin_of(name: StrPath) -> EncoderPin:
    """The pin of a default, a folder, a hub model that is already here, or a written pin."""
    if pin := stated_pin(name):
        return pin
    if folder := folder_named(name):
        return read_folder(folder).pin
    if folder := cached(str(name)):
        return read_folder(folder, str(name)).pin
    raise SottovoceError(
        f"the encoder {name} is not on this machine; run `sottovoce encoder {name}` here or at an "
        "owner, and give what it prints"
    )


def folder_named(name: StrPath) -> Path | None:
    """The folder that a user's word stands for, if it is not a default or a hub name."""
    if name in DEFAULTS:
        return None
    if name and Path(name).is_dir():
        return Path(name)
    if not (isinstance(name, str) and HUB_NAME.fullmatch(name)):
        raise SottovoceError(
            f"there is no encoder {str(name)!r}; give {', '.join(DEFAULTS)}, a folder, or a hub "
            "name such as sentence-transformers/all-MiniLM-L6-v2"
        )
    return None


def cached(name: str) -> Path | None:
    """The folder of a default or a hub model, if the hub client's cache has all of it."""
    require_extra()
    from huggingface_hub import try_to_load_from_cache

    repository, revision = source_of(name)
    config = try_to_load_from_cache(repository, files.CONFIG, revision=revision)
    if not isinstance(config, str) or files.missing(Path(config).parent):
        return None
    return Path(config).parent


def source_of(name: str) -> tuple[str, str | None]:
    """A repository on the hub, and its revision if that is fixed."""
    default = DEFAULTS.get(name)
    return (default.repository, default.revision) if default else (name, None)


def read_folder(folder: Path, name: str = UNPUBLISHED) -> ModelFolder:
    """A copy of a default is that default, whatever `name` it came by."""
    with reading(folder):
        if missing := files.missing(folder):
            raise SottovoceError(
                f"it has no {' or '.join(missing)} (weights in other formats can hold code, and "
                "are not read)"
            )
        held = files.digest_of_files(folder)
        architecture = read_architecture(files.read_settings(folder, files.CONFIG))
        known = next((one for one in DEFAULTS if DEFAULTS[one].files_digest == held), None)
        recipe = DEFAULTS[known].recipe if known else files.own_recipe(folder, architecture.depth)
        pin = EncoderPin(UNPUBLISHED, files.digest_of_encoder(held, recipe), architecture.width)
        if known or name not in DEFAULTS:
            pin = replace(pin, name=known or name)
        return ModelFolder(folder, architecture, recipe, pin)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """One message for whatever is wrong with a model. Four libraries parse its files."""
    try:
        yield
    except Exception as error:
        why = error if isinstance(error, SottovoceError) else f"it is malformed ({error!r:.200})"
        raise SottovoceError(
            f"cannot use the encoder in {folder}: {why}; get a fresh copy, or choose another"
        ) from error


def require_extra() -> None:
    if not all(map(find_spec, _EXTRA)):
        raise SottovoceError(
            "an encoder needs the extra; in Sottovoce's clone, run pip install '.[encoder]'"
        )
