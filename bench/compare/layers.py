"""Models that have no Loop node: layers as exporters write them, with random weights."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from bench.compare.workloads import Arrays

Array = NDArray[Any]


class Graph:
    """Has the input "x", and the last node's output as "result"."""

    def __init__(self, *shape: int) -> None:
        self.random = np.random.default_rng(0)
        self.inputs: Arrays = {"x": self.random.standard_normal(shape, np.float32)}
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def normal(self, *shape: int, fan_in: int) -> Array:
        return self.random.normal(0, fan_in**-0.5, shape).astype(np.float32)

    def name_of(self, value: str | Array) -> str:
        if isinstance(value, str):
            return value
        self.weights.append(numpy_helper.from_array(value, f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def ops(
        self, op: str, count: int, *inputs: str | Array, **attributes: Any
    ) -> list[str]:
        outputs = [f"{op}{len(self.nodes)}_{i}" for i in range(count)]
        names = list(map(self.name_of, inputs))
        self.nodes.append(helper.make_node(op, names, outputs, **attributes))
        return outputs

    def op(self, op: str, *inputs: str | Array, **attributes: Any) -> str:
        return self.ops(op, 1, *inputs, **attributes)[0]

    def to_onnx(self) -> bytes:
        self.nodes[-1].output[0] = "result"
        float32 = onnx.TensorProto.FLOAT
        graph = helper.make_graph(
            self.nodes,
            "layers",
            [helper.make_tensor_value_info("x", float32, self.inputs["x"].shape)],
            [helper.make_tensor_value_info("result", float32, None)],
            self.weights,
        )
        opsets = [helper.make_opsetid("", 20)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return bytes(model.SerializeToString())


def recurrent(op: str, gates: int, size: int, batch: int, **attributes: int) -> Graph:
    """Two layers over 200 steps, as torch.nn.LSTM and GRU export."""
    g, x = Graph(200, batch, size), "x"
    for _ in range(2):
        w, r = (g.normal(1, gates * size, size, fan_in=size) for _ in range(2))
        bias = g.normal(1, 2 * gates * size, fan_in=size)
        y = g.op(op, x, w, r, bias, hidden_size=size, **attributes)
        x = g.op("Squeeze", y, np.array([1]))
    return g


def encoder(is_int8: bool) -> Graph:
    """Four transformer layers on 128 tokens. ONNX Runtime's quantizer gives the int8 form."""
    tokens, width, heads = 128, 384, 6
    g, x = Graph(1, tokens, width), "x"

    def dense(x: str, rows: int, columns: int) -> str:
        w = g.normal(rows, columns, fan_in=rows)
        if is_int8:
            # Seven bits, on which no CPU's integer instructions saturate.
            step = np.array(np.abs(w).max() / 63, np.float32)
            q, scale, zero = g.ops("DynamicQuantizeLinear", 3, x)
            levels = np.round(w / step).astype(np.int8)
            sums = g.op("MatMulInteger", q, levels, zero, np.array(0, np.int8))
            sums = g.op("Cast", sums, to=onnx.TensorProto.FLOAT)
            y = g.op("Mul", sums, g.op("Mul", scale, step))
        else:
            y = g.op("MatMul", x, w)
        return g.op("Add", y, g.normal(columns, fan_in=rows))

    def by_head(x: str, order: list[int]) -> str:
        split = g.op(
            "Reshape", dense(x, width, width), np.array([1, tokens, heads, -1])
        )
        return g.op("Transpose", split, perm=order)

    def add_and_normalize(x: str, y: str) -> str:
        scale, bias = np.ones(width, np.float32), np.zeros(width, np.float32)
        return g.op("LayerNormalization", g.op("Add", x, y), scale, bias)

    for _ in range(4):
        scores = g.op("MatMul", by_head(x, [0, 2, 1, 3]), by_head(x, [0, 2, 3, 1]))
        scores = g.op("Mul", scores, np.array((width / heads) ** -0.5, np.float32))
        mixed = g.op("MatMul", g.op("Softmax", scores), by_head(x, [0, 2, 1, 3]))
        mixed = g.op("Transpose", mixed, perm=[0, 2, 1, 3])
        joined = g.op("Reshape", mixed, np.array([1, tokens, width]))
        x = add_and_normalize(x, dense(joined, width, width))
        hidden = g.op("Gelu", dense(x, width, 4 * width))
        x = add_and_normalize(x, dense(hidden, 4 * width, width))
    return g


def convolutions() -> Graph:
    """Depthwise and pointwise layers, as in MobileNet."""
    g, x, channels = Graph(1, 32, 112, 112), "x", 32
    for stride, wider in [(1, 64), (2, 128), (1, 128), (2, 256), (1, 256), (2, 512)]:
        depthwise = g.normal(channels, 1, 3, 3, fan_in=5)
        x = g.op(
            "Conv", x, depthwise, group=channels, pads=[1] * 4, strides=[stride] * 2
        )
        pointwise = g.normal(wider, channels, 1, 1, fan_in=channels // 2)
        x = g.op("Conv", g.op("Relu", x), pointwise, g.normal(wider, fan_in=channels))
        x, channels = g.op("Relu", x), wider
    return g


LAYERS: dict[str, Callable[[], Graph]] = {
    "lstm_op": lambda: recurrent("LSTM", 4, 256, 1),
    "gru_op": lambda: recurrent("GRU", 3, 256, 1, linear_before_reset=1),
    "small_lstm_op": lambda: recurrent("LSTM", 4, 64, 1),
    "batched_lstm_op": lambda: recurrent("LSTM", 4, 256, 16),
    "batched_gru_op": lambda: recurrent("GRU", 3, 256, 16, linear_before_reset=1),
    "convolutions": convolutions,
    "encoder": lambda: encoder(is_int8=False),
    "int8_encoder": lambda: encoder(is_int8=True),
}
