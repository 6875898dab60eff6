"""A frozen sentence encoder's columns, rotated by the key. Encoding needs the extra `encoder`."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sottovoce.client.sanitiser.blocks import Batch, Features
from sottovoce.client.sanitiser.blocks.encoder.loading import load, obtain_encoder
from sottovoce.client.sanitiser.blocks.encoder.rotation import rotate
from sottovoce.common.features.encoders.pin import EncoderPin
from sottovoce.common.output.display import counted
from sottovoce.common.output.progress import advance, step

__all__ = ["embed", "features", "load", "obtain_encoder", "rotate"]


def features(batch: Batch) -> Features:
    embeddings = batch.embeddings
    if embeddings is None:
        assert batch.spec.encoder is not None
        embeddings = embed(batch.tokens.texts, batch.spec.encoder)
    return Features(rotate(embeddings, batch.key))


def embed(texts: pl.Series, pin: EncoderPin) -> NDArray[np.float32]:
    """The model's own unit vectors, which tell much of the text to anyone. Copies cost nothing."""
    model = load(pin)
    places: dict[str, int] = {}
    rows = np.fromiter((places.setdefault(text, len(places)) for text in texts), np.intp)
    with step(f"Encoding {counted(len(places), 'text')}", total=len(places), delay=1):
        return model.encode(places, progress=advance)[rows]
