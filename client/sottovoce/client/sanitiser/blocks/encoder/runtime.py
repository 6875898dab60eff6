"""Running a model, one document to a call.

Batching would make a document's vector depend on its neighbours, through padding and the scale
of the 8-bit inputs. One document could then move many vectors, and the sensitivity would be wrong.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import joblib
import numpy as np
import onnxruntime

from sottovoce.client.sanitiser.blocks.encoder.excerpts import Excerpter
from sottovoce.client.sanitiser.blocks.encoder.graph import BIAS, EMBEDDINGS, build_graph
from sottovoce.client.sanitiser.blocks.encoder.weights import (
    Floats,
    attention_bias,
    position_embeddings,
    read_weights,
)
from sottovoce.common.features.encoders import files
from sottovoce.common.features.encoders.locating import ModelFolder

_TASK = 8  # documents that a thread takes at a time

_POOLS: dict[str, Callable[[Floats], Floats]] = {
    "cls": lambda states: states[0],
    "max": lambda states: states.max(axis=0),
    "mean": lambda states: states.mean(axis=0),
}


class Encoder:
    """A frozen model, made by `load`. Threads may share it."""

    def __init__(self, model: ModelFolder) -> None:
        folder, architecture, recipe, _ = model
        self.recipe = recipe
        weights = read_weights(folder / files.WEIGHTS)
        self._words = weights["embeddings.word_embeddings.weight"]
        self.width: int = self._words.shape[1]
        if self.width != architecture.width:
            raise ValueError("the weights are not as wide as the settings say")
        self._positions = position_embeddings(weights, architecture)
        tokens = min(recipe.tokens, len(self._positions))
        self._bias = attention_bias(weights, tokens)
        self._excerpter = Excerpter(folder / files.TOKENIZER, recipe, self._words, tokens=tokens)
        skips_prompt = recipe.prompt and not recipe.pool_prompt
        self._first_pooled = len(self._excerpter.opening) if skips_prompt else 0
        self._session = _session(
            build_graph(weights, architecture, recipe, biased=self._bias is not None)
        )
        self._vector("")  # weights of the wrong shape fail here, and not in the middle of a run

    def encode(
        self,
        texts: Iterable[str],
        *,
        threads: int | None = None,
        progress: Callable[[int], object] = lambda count: None,
    ) -> Floats:
        """A row of unit length for each text, on every core unless `threads` is given.

        `progress` is called in the caller's thread, with the number done since its last call.
        """
        remaining = iter(texts)
        tasks = iter(lambda: list(islice(remaining, _TASK)), [])
        parts = [np.empty((0, self.width), np.float32)]
        with ThreadPoolExecutor(threads or joblib.cpu_count()) as pool:
            for part in pool.map(lambda task: np.stack([*map(self._vector, task)]), tasks):
                parts.append(part)
                progress(len(part))
        return np.concatenate(parts)

    def _vector(self, text: str) -> Floats:
        tokens = self._excerpter.excerpt(text)
        count = len(tokens)
        inputs = {EMBEDDINGS: (self._words[tokens] + self._positions[:count])[None]}
        if self._bias is not None:
            inputs[BIAS] = np.ascontiguousarray(self._bias[..., :count, :count])
        pool = _POOLS[self.recipe.pooling]
        layers = self._session.run(None, inputs)
        return _unit(np.sum([_unit(pool(one[0, self._first_pooled :])) for one in layers], axis=0))


def _session(graph: bytes) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()  # for builds that do not read ORT_DISABLE_TELEMETRY
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # The graph is run as written, so that a new release's rewrites cannot change the vectors.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # errors are raised
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _unit(vector: Floats) -> Floats:
    """Privacy rests on a bounded row, so what has no finite length becomes zeros."""
    length = np.sqrt(np.square(vector, dtype=np.float64).sum())
    return (vector / length).astype(np.float32) if 0 < length < np.inf else np.zeros_like(vector)
