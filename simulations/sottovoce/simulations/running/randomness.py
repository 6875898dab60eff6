"""A simulation's randomness. Without a seed it is as secret as a real run's."""

import hmac
import secrets

import numpy as np


class Randomness:
    """Whoever knows the seed can rebuild the keys and the noise, so it is never stored."""

    def __init__(self, seed: int | None) -> None:
        self._root = secrets.token_bytes(32) if seed is None else str(seed).encode()

    def draw(self, purpose: str) -> bytes:
        """32 bytes, independent of those for any other purpose."""
        return hmac.digest(self._root, purpose.encode(), "sha256")

    def generator(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng(int.from_bytes(self.draw(purpose)))
