"""From a name to an encoder. Only `download` uses the network."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from sottovoce.client.sanitiser.encoder import files
from sottovoce.client.sanitiser.encoder.defaults import DEFAULTS
from sottovoce.common.errors import SottovoceError

if TYPE_CHECKING:
    from sottovoce.client.sanitiser.encoder.runtime import Encoder

_EXTRA = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "tokenizers")
# With its publisher, so that a mistyped folder or default is not sent to the hub.
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_CHOICES = "give english, multilingual, a folder, or a hub name such as intfloat/e5-small-v2"


def download(name: str | Path) -> Path:
    """The folder of a model's files, fetched into the hub client's cache unless they are here."""
    if (folder := _find(name)) and not _missing(folder):
        return folder
    if _is_folder(name):
        return _complete(name, Path(name))
    from huggingface_hub import snapshot_download

    repository, revision = _source(name)
    try:
        fetched = snapshot_download(repository, revision=revision, allow_patterns=list(files.FILES))
    except Exception as error:  # the client passes on its HTTP library's errors too
        raise SottovoceError(
            f"could not download the encoder {repository} ({type(error).__name__}); check the "
            "name and the network, or copy the model's folder here and give its path"
        ) from error
    return _complete(name, Path(fetched))


def load(name: str | Path, *, digest: str | None = None) -> "Encoder":
    """An encoder from files on this machine. With `digest`, any other is refused."""
    found = _find(name)
    if found is None:
        raise SottovoceError(
            f"the encoder {name} is not on this machine; download it, or give a folder with a copy"
        )
    folder = _complete(name, found)
    from sottovoce.client.sanitiser.encoder.architectures import read_architecture
    from sottovoce.client.sanitiser.encoder.runtime import Encoder

    try:
        held = files.digest_of_files(folder)
        architecture = read_architecture(files.read_settings(folder, files.CONFIG))
        known = {default.files_digest: default.recipe for default in DEFAULTS.values()}
        recipe = known.get(held) or files.own_recipe(folder, depth=architecture.depth)
        actual = files.digest_of_encoder(held, recipe)
        expected = digest or (DEFAULTS[name].digest if name in DEFAULTS else actual)
        if actual != expected:
            raise SottovoceError(f"its digest is {actual}, where {expected} is expected")
        return Encoder(folder, architecture, recipe, digest=actual)
    except Exception as error:  # four libraries parse these files, each with its own errors
        why = error if isinstance(error, SottovoceError) else f"it is malformed ({error!r:.200})"
        raise SottovoceError(
            f"cannot use the encoder in {folder}: {why}; get a fresh copy, or choose another"
        ) from error


def _find(name: str | Path) -> Path | None:
    if not all(map(find_spec, _EXTRA)):
        raise SottovoceError("an encoder needs the extra: install sottovoce[encoder]")
    if _is_folder(name):
        return Path(name)
    from huggingface_hub import try_to_load_from_cache

    repository, revision = _source(name)
    if not _HUB_NAME.fullmatch(repository):
        raise SottovoceError(f"there is no encoder {name}; {_CHOICES}")
    config = try_to_load_from_cache(repository, files.CONFIG, revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def _is_folder(name: str | Path) -> bool:
    return isinstance(name, Path) or (name not in DEFAULTS and Path(name).is_dir())


def _source(name: str | Path) -> tuple[str, str | None]:
    default = DEFAULTS.get(str(name))
    return (default.repository, default.revision) if default else (str(name), None)


def _missing(folder: Path) -> list[str]:
    return [name for name in files.REQUIRED if not (folder / name).is_file()]


def _complete(name: str | Path, folder: Path) -> Path:
    if missing := _missing(folder):
        raise SottovoceError(
            f"the encoder {name} has no {' or '.join(missing)} in {folder}; choose a model that "
            "has them. Weights in other formats are not read, since they can hold code"
        )
    return folder
