"""A transformer's layers as an ONNX graph with 8-bit matrices, for one document at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from sottovoce.client.sanitiser.blocks.encoder.weights import Floats, Weights
from sottovoce.common.features.encoders.architectures import Architecture
from sottovoce.common.features.encoders.defaults import Recipe

EMBEDDINGS, BIAS = "embeddings", "bias"

_FUSED = "com.microsoft"
# Without VNNI, x86 adds two products of a byte and a weight in 16 bits, and saturates.
# 2 × 255 × 64 fits, so the integer sums are exact on every processor.
_LARGEST_WEIGHT = 64
_TINY = 1e-3


def build_graph(
    weights: Weights, architecture: Architecture, recipe: Recipe, *, biased: bool
) -> bytes:
    """From summed embeddings, and BIAS if `biased`, to the hidden states of the recipe's layers."""
    graph, names = _Graph(weights, architecture.epsilon), architecture.names
    norm = "embeddings.LayerNorm"
    states = [graph.normalise(EMBEDDINGS, norm)]
    for number in range(max(recipe.layers)):
        layer, hidden = f"{names.layer}.{number}.", states[-1]
        joined = graph.dense(hidden, *(layer + name for name in names.attention), after=norm)
        attended = graph.add(
            "MultiHeadAttention",
            *graph.add_many("Split", joined, outputs=3, axis=2),
            *(("", "", BIAS) if biased else ()),
            num_heads=architecture.heads,
            domain=_FUSED,
        )
        projected = graph.dense(attended, layer + names.projection)
        norm = layer + names.attention_norm
        hidden = graph.normalise(graph.add("Add", projected, hidden), norm)
        expanded = graph.dense(hidden, layer + names.expansion, after=norm)
        activated = graph.add("FastGelu", expanded, domain=_FUSED)
        contract = graph.dense if recipe.quantise_all else graph.float_dense
        contracted = contract(activated, layer + names.contraction)
        norm = layer + names.output_norm
        states.append(graph.normalise(graph.add("Add", contracted, hidden), norm))
    inputs = [EMBEDDINGS, BIAS] if biased else [EMBEDDINGS]
    return graph.serialise(inputs, [states[layer] for layer in recipe.layers])


class _Graph:
    def __init__(self, weights: Weights, epsilon: float) -> None:
        self._weights, self._epsilon = weights, epsilon
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        return self.add_many(operator, *inputs, outputs=1, **attributes)[0]

    def add_many(
        self, operator: str, *inputs: str | NDArray[Any], outputs: int, **attributes: Any
    ) -> list[str]:
        sources = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        results = [f"node{len(self._nodes)}.{number}" for number in range(outputs)]
        self._nodes.append(helper.make_node(operator, sources, results, **attributes))
        return results

    def normalise(self, source: str, name: str) -> str:
        gain, shift = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return self.add("LayerNormalization", source, gain, shift, epsilon=self._epsilon)

    def float_dense(self, source: str, name: str) -> str:
        product = self.add("MatMul", source, self._weights[f"{name}.weight"].T)
        return self.add("Add", product, self._weights[f"{name}.bias"])

    def dense(self, source: str, *names: str, after: str | None = None) -> str:
        """Linear layers side by side. `after` names the normalisation that made `source`."""
        matrix, bias = self._joined(names, "weight").T, self._joined(names, "bias")
        if after:
            # A few large gains would use up the input's 8 bits, so the weights take half of each
            # (Xiao et al., SmoothQuant, 2023, with the gains in place of measured ranges).
            share = np.sqrt(np.maximum(np.abs(self._weights[f"{after}.weight"]), _TINY))
            source, matrix = self.add("Mul", source, 1 / share), matrix * share[:, None]
        steps = np.maximum(np.abs(matrix).max(axis=0), _TINY) / _LARGEST_WEIGHT
        whole = np.rint(matrix / steps).astype(np.int8)
        return self.add("DynamicQuantizeMatMul", source, whole, steps, "", bias, domain=_FUSED)

    def serialise(self, inputs: list[str], outputs: list[str]) -> bytes:
        sources, results = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
            for names in (inputs, outputs)
        )
        graph = helper.make_graph(self._nodes, "encoder", sources, results, self._constants)
        operators = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        model = helper.make_model(graph, opset_imports=operators, ir_version=8)
        serialised: bytes = model.SerializeToString()
        return serialised

    def _joined(self, names: tuple[str, ...], part: str) -> Floats:
        return np.concatenate([self._weights[f"{name}.{part}"] for name in names])

    def _constant(self, values: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(values, f"constant{len(self._constants)}"))
        return self._constants[-1].name
