"""A model's folder: the files that are read, their digest, and what their settings ask for."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.encoders.defaults import Recipe

# Nothing else is downloaded or opened. None of these can hold code, as a pickle could.
CONFIG, TOKENIZER, WEIGHTS = REQUIRED = "config.json", "tokenizer.json", "model.safetensors"
_MODULES, _POOLING = "modules.json", "1_Pooling/config.json"
_LIMITS, _PROMPTS = "sentence_bert_config.json", "config_sentence_transformers.json"
FILES = (*REQUIRED, _MODULES, _POOLING, _LIMITS, _PROMPTS)

_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
}


def missing(folder: Path) -> list[str]:
    return [name for name in REQUIRED if not (folder / name).is_file()]


def digest_of_files(folder: Path) -> str:
    digests = {}
    for name in FILES:
        if (folder / name).is_file():
            with (folder / name).open("rb") as file:
                digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return _digest(digests)


def digest_of_encoder(files_digest: str, recipe: Recipe) -> str:
    return _digest({"files": files_digest, "recipe": asdict(recipe)})


def read_settings(folder: Path, name: str) -> Any:
    path = folder / name
    return json.loads(path.read_bytes()) if path.is_file() else {}


def own_recipe(folder: Path, depth: int) -> Recipe:
    """What sentence-transformers would do with this folder, on no more tokens than the defaults."""
    for module in read_settings(folder, _MODULES):
        kind, path = module["type"].rpartition(".")[2], module["path"]
        if kind != "Normalize" and (kind, path) not in {
            ("Transformer", ""),
            ("Pooling", "1_Pooling"),
        }:
            raise SottovoceError(
                f"its {_MODULES} lists a {kind!r} module in {path!r}, and only a transformer "
                "followed by pooling can be run"
            )
    pooling, limits, prompts = (read_settings(folder, one) for one in (_POOLING, _LIMITS, _PROMPTS))
    prompt_name = prompts.get("default_prompt_name")
    return Recipe(
        prompt=prompts["prompts"][prompt_name] if prompt_name else "",
        lower_case=bool(limits.get("do_lower_case")),
        tokens=min(limits.get("max_seq_length") or Recipe.tokens, Recipe.tokens),
        layers=(depth,),
        pooling=_pooling_mode(pooling),
        pool_prompt=pooling.get("include_prompt", True),
    )


def _pooling_mode(settings: dict[str, Any]) -> str:
    """Recent releases of sentence-transformers name the mode, and older ones set a flag."""
    flags = [key for key, on in settings.items() if key.startswith("pooling_mode_") and on]
    mode = settings.get("pooling_mode") or "+".join(_POOLING_FLAGS.get(key, key) for key in flags)
    if mode not in ("", *_POOLING_FLAGS.values()):
        raise SottovoceError(f"it pools by {mode!r}, and only mean, cls or max can be run")
    return mode or "mean"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
