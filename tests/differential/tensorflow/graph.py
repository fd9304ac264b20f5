"""Builds TensorFlow graphs and functions as protos, which is far quicker than its API."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import attr_value_pb2, graph_pb2
from tensorflow.python.framework import op_def_registry

op_def = cache(op_def_registry.get)


@dataclass(frozen=True)
class Edge:
    name: str
    dtype: tf.DType | None  # None for a node that has no output.

    @property
    def node(self):
        return self.name.split(":")[0]


def _field(kind, value):
    """The name and the contents of a field of AttrValue."""
    match kind:
        case "type":
            return "type", tf.as_dtype(value).as_datatype_enum
        case "shape":
            return "shape", tf.TensorShape(value).as_proto()
        case "tensor":
            return "tensor", tf.make_tensor_proto(value)
        case "func":
            return "func", {"name": value}
        case "string":
            return "s", value.encode()
    return kind[0], value  # An int, a float or a bool.


def _attribute(kind, value):
    if not kind.startswith("list"):
        return attr_value_pb2.AttrValue(**dict([_field(kind, value)]))
    fields = [_field(kind[5:-1], item) for item in value]
    items = {fields[0][0]: [item for _, item in fields]} if fields else {}
    return attr_value_pb2.AttrValue(list=items)


def _types(argument, attributes):
    if argument.type_list_attr:
        return [tf.as_dtype(t) for t in attributes[argument.type_list_attr]]
    dtype = tf.as_dtype(argument.type or attributes[argument.type_attr])
    return [dtype] * attributes.get(argument.number_attr, 1)


class Nodes:
    """`g.AddV2(x, 1)` adds a node, and works out its type attributes.

    It gives an edge, or a list of them if the op can have several outputs. An input is
    an edge, an array, a constant given as Python's numbers or strings, or for a repeated
    input a list of those. The node waits for the edges in `after`.
    """

    def __init__(self, nodes, prefix=""):
        self.nodes, self._prefix = nodes, prefix

    def __getattr__(self, op):
        return lambda *inputs, **attributes: self.add(op, *inputs, **attributes)

    def new_name(self):
        return f"{self._prefix}n{len(self.nodes)}"

    def constant(self, value, dtype=None, after=()):
        array = np.asarray(value, dtype)
        if dtype is None and not isinstance(value, np.ndarray | np.generic):
            narrow = {"i": "int32", "f": "float32", "b": "bool", "U": "O"}
            array = array.astype(narrow[array.dtype.kind])
        return self.add("Const", value=array, dtype=array.dtype, after=after)

    def edge(self, value):
        return value if isinstance(value, Edge) else self.constant(value)

    def _output_name(self, node, _argument, _index, place):
        return f"{node}:{place}"

    def add(self, op, *inputs, after=(), name=None, **attributes):
        definition, edges = op_def(op), []
        for argument, given in zip(definition.input_arg, inputs, strict=True):
            is_repeated = argument.number_attr or argument.type_list_attr
            group = [self.edge(x) for x in (given if is_repeated else [given])]
            edges += group
            if argument.number_attr:
                attributes[argument.number_attr] = len(group)
            if argument.type_list_attr:
                attributes[argument.type_list_attr] = [x.dtype for x in group]
            elif argument.type_attr:
                attributes[argument.type_attr] = group[0].dtype
        node = self.nodes.add(name=name or self.new_name(), op=op)
        node.input.extend([x.name for x in edges] + [f"^{x.node}" for x in after])
        for spec in definition.attr:
            if spec.name in attributes:
                value = _attribute(spec.type, attributes[spec.name])
                # A SavedModel leaves out the attributes that have their defaults.
                if value != spec.default_value:
                    node.attr[spec.name].CopyFrom(value)
            elif spec.type == "type":
                attributes[spec.name] = spec.default_value.type
        outputs = []
        for argument in definition.output_arg:
            for i, dtype in enumerate(_types(argument, attributes)):
                edge = self._output_name(node.name, argument, i, len(outputs))
                outputs.append(Edge(edge, dtype))
        if not definition.output_arg:
            return Edge(node.name, None)
        first, *others = definition.output_arg
        is_single = not (others or first.number_attr or first.type_list_attr)
        return outputs[0] if is_single else outputs


class _FunctionBody(Nodes):
    def _output_name(self, node, argument, index, _place):
        return f"{node}:{argument.name}:{index}"


class Graph(Nodes):
    def __init__(self, prefix=""):
        self.proto = graph_pb2.GraphDef()
        self.proto.versions.producer = tf.version.GRAPH_DEF_VERSION
        super().__init__(self.proto.node, prefix)

    def function(self, body, dtypes):
        """Adds `body(f, *arguments)`, which gives a list of edges. Returns its name."""
        proto = self.proto.library.function.add()
        signature = proto.signature
        signature.name = f"function{len(self.proto.library.function)}"
        arguments = [Edge(f"a{i}", tf.as_dtype(t)) for i, t in enumerate(dtypes)]
        for x in arguments:
            signature.input_arg.add(name=x.name, type=x.dtype.as_datatype_enum)
        for i, y in enumerate(body(_FunctionBody(proto.node_def), *arguments)):
            signature.output_arg.add(name=f"r{i}", type=y.dtype.as_datatype_enum)
            proto.ret[f"r{i}"] = y.name
        return signature.name

    def v1_loop(self, count, carried, invariants, body, references=0):
        """`count` trips of `body(i, carried, invariants)`, which gives the next values.

        The first `references` of the carried values are reference variables.
        """
        frame = {"frame_name": self.new_name()}
        count, one, *invariants = [
            self.Enter(x, is_constant=True, **frame) for x in [count, 1, *invariants]
        ]
        kinds = ["", *("Ref" * (i < references) for i in range(len(carried)))]
        backs, merges = [], []
        for kind, x in zip(kinds, [0, *carried]):
            entered = self.add(f"{kind}Enter", x, **frame)
            backs.append(Edge(f"{entered.node}_next", entered.dtype))
            merges.append(self.add(f"{kind}Merge", [entered, backs[-1]])[0])
        goes_on = self.LoopCond(self.Less(merges[0], count))
        sides = [self.add(f"{k}Switch", x, goes_on) for k, x in zip(kinds, merges)]
        i, *values = [self.add(f"{k}Identity", x[1]) for k, x in zip(kinds, sides)]
        nexts = [self.AddV2(i, one), *body(i, values, invariants)]
        for kind, value, back in zip(kinds, nexts, backs):
            self.add(f"{kind}NextIteration", value, name=back.name, after=[i])
        return [self.add(f"{k}Exit", x[0]) for k, x in zip(kinds, sides)][1:]
