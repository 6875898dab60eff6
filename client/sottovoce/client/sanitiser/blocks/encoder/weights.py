"""A model's weights, and what is worked out from them once."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from sottovoce.common.features.encoders.architectures import Architecture

Floats = NDArray[np.float32]
Weights = dict[str, Floats]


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
