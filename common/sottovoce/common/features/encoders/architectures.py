"""The BERT-family models that can be run. They differ in little but their weights' names."""

from dataclasses import dataclass, replace
from typing import Any

from sottovoce.common.errors import SottovoceError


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
    width: int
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
        width=config.get("dim") or config["hidden_size"],
        depth=config.get("n_layers") or config["num_hidden_layers"],
        heads=config.get("n_heads") or config["num_attention_heads"],
        epsilon=config.get("layer_norm_eps", 1e-12),
        first_position=0 if family in ("bert", "distilbert") else config.get("pad_token_id", 1) + 1,
    )
