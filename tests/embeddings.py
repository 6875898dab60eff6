"""Made-up embeddings whose true mean and signal are known, for tests of the arithmetic."""

import zlib

import numpy as np

from sottovoce.common.encoder.pin import EncoderPin

PIN = EncoderPin("folder", "0" * 64, 384)


def side_of(text):
    """0 or 1. Only a text's embedding shows it."""
    return zlib.crc32(text.encode()) // 7 % 2


def made_up_embeddings(texts, pin):
    """Unit vectors that point much the same way, as a real encoder's do."""
    rows = np.zeros((len(texts), pin.width), np.float32)
    for row, text in zip(rows, texts, strict=True):
        row[:] = np.random.default_rng(zlib.crc32(text.encode())).normal(0, 0.02, pin.width)
        row[:2] += 1, 0.05 * (2 * side_of(text) - 1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
