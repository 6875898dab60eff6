"""The BERT-family models that can be run. They differ in little but their weights' names."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from sottovoce.common.errors import SottovoceError

Floats = NDArray[np.float32]
Weights = dict[str, Floats]


@dataclass(frozen=True)
class LayerNames:
    layer: str = "encoder.layer"
    attention: tuple[str, ...] = tuple(f"attention.self.{x}" for x in ("query", "key", "value"))
    projection: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    expansion: str = "intermediate.dense"
    contraction: str = "output.dense"
    output_norm: str = "output.LayerNorm"


_BERT = LayerNames()
_NAMES = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "mpnet": replace(
        _BERT,
        attention=tuple(f"attention.attn.{x}" for x in "qkv"),
        projection="attention.attn.o",
        attention_norm="attention.LayerNorm",
    ),
    "distilbert": LayerNames(
        layer="transformer.layer",
        attention=tuple(f"attention.{x}_lin" for x in "qkv"),
        projection="attention.out_lin",
        attention_norm="sa_layer_norm",
        expansion="ffn.lin1",
        contraction="ffn.lin2",
        output_norm="output_layer_norm",
    ),
}


@dataclass(frozen=True, kw_only=True)
class Architecture:
    names: LayerNames
    depth: int
    heads: int
    epsilon: float
    first_position: int


def read_architecture(config: dict[str, Any]) -> Architecture:
    family = config.get("model_type")
    if family not in _NAMES:
        raise SottovoceError(f"it is a {family!r} model, and only {', '.join(_NAMES)} can be run")
    for key, usual in (
        ("hidden_act", "gelu"),
        ("activation", "gelu"),
        ("position_embedding_type", "absolute"),
        ("is_decoder", False),
        ("auto_map", None),  # names code of the model's own, which may compute anything
    ):
        if config.get(key, usual) != usual:
            raise SottovoceError(f"its config.json changes {key}, which makes it another model")
    return Architecture(
        names=_NAMES[family],
        depth=config.get("n_layers") or config["num_hidden_layers"],
        heads=config.get("n_heads") or config["num_attention_heads"],
        epsilon=config.get("layer_norm_eps", 1e-12),
        first_position=0 if family in ("bert", "distilbert") else config.get("pad_token_id", 1) + 1,
    )


def read_weights(path: Path) -> Weights:
    """The weights by a bare encoder's names, though saved under a task's head or long ago."""
    stored = load_file(path)
    words = "embeddings.word_embeddings.weight"
    prefix = next((name.removesuffix(words) for name in stored if name.endswith(words)), "")
    return {
        name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): (
            values.astype(np.float32, copy=False)
        )
        for name, values in stored.items()
    }


def position_embeddings(weights: Weights, architecture: Architecture) -> Floats:
    """What is added to the word at each position. A document is all of the first token type."""
    positions = weights["embeddings.position_embeddings.weight"][architecture.first_position :]
    types = weights.get("embeddings.token_type_embeddings.weight")
    return positions if types is None else positions + types[0]


def attention_bias(weights: Weights, tokens: int) -> Floats | None:
    """MPNet's bias for each head and pair of positions, by T5's 32 buckets of distance."""
    table = weights.get("encoder.relative_attention_bias.weight")
    if table is None:
        return None
    ahead = np.arange(tokens) - np.arange(tokens)[:, None]
    starts = [1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91]
    buckets = np.digitize(np.abs(ahead), starts) + 16 * (ahead > 0)
    bias: Floats = table[buckets].transpose(2, 0, 1)[None]
    return bias
