"""Traces a workload into the ONNX model that mlrt and ONNX Runtime both run."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from bench.compare.ops import Ops, RepeatStep, ScanStep, State, Tensor
from bench.compare.workloads import Workload


def operator(op_type: str) -> Callable[["Symbol", Any], "Symbol"]:
    def apply(a: "Symbol", b: Any) -> "Symbol":
        if not isinstance(b, Symbol):
            b = a.tracer.constant(np.array(b, a.dtype))
        return a.tracer.op(op_type, a, b)

    return apply


@dataclass
class Symbol:
    tracer: "Tracer"
    name: str
    dtype: Any
    shape: tuple[int, ...] | None = None  # Where it is known without inference.

    __add__ = operator("Add")
    __sub__ = operator("Sub")
    __mul__ = operator("Mul")
    __truediv__ = operator("Div")
    __mod__ = operator("Mod")
    __matmul__ = operator("MatMul")

    def declaration(self) -> onnx.ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        return helper.make_tensor_value_info(self.name, element, self.shape)


class Tracer:
    def __init__(self) -> None:
        self.scopes: list[list[onnx.NodeProto]] = [[]]
        self.initializers: list[onnx.TensorProto] = []
        self.names = (f"t{i}" for i in itertools.count())

    def symbol(self, dtype: Any, shape: tuple[int, ...] | None = None) -> Symbol:
        return Symbol(self, next(self.names), dtype, shape)

    def constant(self, value: Any) -> Symbol:
        array = np.asarray(value)
        symbol = self.symbol(array.dtype, array.shape)
        self.initializers.append(numpy_helper.from_array(array, symbol.name))
        return symbol

    def node(
        self, op_type: str, inputs: State, dtypes: Sequence[Any], **attributes: Any
    ) -> State:
        outputs = tuple(map(self.symbol, dtypes))
        self.scopes[-1].append(
            helper.make_node(
                op_type,
                [x.name for x in inputs],
                [y.name for y in outputs],
                **attributes,
            )
        )
        return outputs

    def op(self, op_type: str, *inputs: Symbol, **attributes: Any) -> Symbol:
        result: Symbol = self.node(op_type, inputs, [inputs[0].dtype], **attributes)[0]
        return result

    def body(
        self, function: Callable[..., State], parameters: State
    ) -> onnx.GraphProto:
        self.scopes.append([])
        # The outputs of a graph must be distinct values that it makes itself.
        results = [
            replace(self.op("Identity", y), shape=y.shape)
            for y in function(*parameters)
        ]
        return helper.make_graph(
            self.scopes.pop(),
            "body",
            [x.declaration() for x in parameters],
            [y.declaration() for y in results],
        )

    def loop(
        self, step: RepeatStep, count: Symbol, state: State, stacked: Sequence[Any] = ()
    ) -> State:
        dtypes = [x.dtype for x in state]
        body = self.body(
            lambda i, more, *state: (more, *step(i, *state)),
            (
                self.symbol(np.int64, ()),
                self.symbol(bool, ()),
                *map(self.symbol, dtypes),
            ),
        )
        return self.node(
            "Loop", (count, self.constant(True), *state), [*dtypes, *stacked], body=body
        )

    def scan(self, step: ScanStep, state: State, inputs: State, dtype: Any) -> Tensor:
        def flat_step(*values: Symbol) -> State:
            new_state, y = step(values[: len(state)], *values[len(state) :])
            return *new_state, y

        if any(x.shape and x.shape[0] == 0 for x in state):  # Scan cannot grow a cache.
            return self.loop(
                lambda i, *state: flat_step(
                    *state, *(self.op("Gather", x, i) for x in inputs)
                ),
                self.constant(inputs[0].shape[0]),
                state,
                [dtype],
            )[-1]
        rows = (self.symbol(x.dtype, x.shape[1:]) for x in inputs)
        body = self.body(flat_step, (*(self.symbol(x.dtype) for x in state), *rows))
        dtypes = [*(x.dtype for x in state), dtype]
        return self.node(
            "Scan", (*state, *inputs), dtypes, body=body, num_scan_inputs=len(inputs)
        )[-1]

    def ops(self) -> Ops:
        op, constant = self.op, self.constant
        return Ops(
            constant=constant,
            tanh=lambda x: op("Tanh", x),
            sigmoid=lambda x: op("Sigmoid", x),
            relu=lambda x: op("Relu", x),
            sqrt=lambda x: op("Sqrt", x),
            reshape=lambda x, shape: op("Reshape", x, constant(shape)),
            transpose=lambda x: op("Transpose", x, perm=[1, 0]),
            gather=lambda table, indices: op("Gather", table, indices),
            sum=lambda x, axis: op("ReduceSum", x, constant([axis])),
            max=lambda x, axis: op("ReduceMax", x, constant([axis])),
            softmax=lambda x: op("Softmax", x),
            argmax=lambda x: self.node("ArgMax", (x,), [np.int64], axis=-1, keepdims=0)[
                0
            ],
            split=lambda x, parts: self.node(
                "Split", (x,), [x.dtype] * parts, axis=-1, num_outputs=parts
            ),
            new_cache=lambda _, width: constant(np.zeros((0, width), np.float32)),
            append=lambda cache, row, _: op("Concat", cache, row, axis=0),
            mask=lambda scores, _: scores,
            # ONNX Runtime infers no shapes for a Loop, and needs them in a Scan.
            repeat=lambda step, count, state: tuple(
                replace(last, shape=first.shape)
                for first, last in zip(state, self.loop(step, count, state))
            ),
            scan=self.scan,
            map=lambda function, inputs: self.scan(
                lambda _, *rows: ((), function(*rows)), (), inputs, np.float32
            ),
        )


def to_onnx(workload: Workload, expected: NDArray[Any]) -> bytes:
    """The model has one output, of the type and shape of `expected`."""
    tracer = Tracer()
    inputs = {
        name: Symbol(tracer, name, x.dtype, x.shape)
        for name, x in workload.inputs.items()
    }
    last = workload.apply(tracer.ops(), inputs)
    result = Symbol(tracer, "result", expected.dtype, expected.shape)
    graph = helper.make_graph(
        [*tracer.scopes[0], helper.make_node("Identity", [last.name], [result.name])],
        workload.name,
        [x.declaration() for x in inputs.values()],
        [result.declaration()],
        tracer.initializers,
    )
    model = helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", 19)]
    )
    return bytes(model.SerializeToString())
