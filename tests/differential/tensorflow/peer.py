"""TensorFlow's answers."""

import sys

import numpy as np
import tensorflow as tf

from tests.differential.outcomes import failed
from tests.differential.worker import Worker

_run = Worker(sys.executable, "-B", "-m", "tests.differential.tensorflow.peer_worker")


def _copy(graph):
    return type(graph).FromString(graph.SerializeToString())


def run_peer(case):
    details = case.details
    return _run(details.graph.SerializeToString(), details.feeds, details.fetches)


def run_peer_without_halves(case):
    """The answer with f32 in place of f16 and bf16, rounded once at the end."""
    details, halves = case.details, (tf.float16, tf.bfloat16)
    codes = [dtype.as_datatype_enum for dtype in halves]
    graph = _copy(details.graph)
    for node in graph.node:
        for value in node.attr.values():
            if value.type in codes:
                value.type = tf.float32.as_datatype_enum
    feeds = {
        name: x.astype(np.float32) if x.dtype == np.float16 else x
        for name, x in details.feeds.items()
    }
    wide = _run(graph.SerializeToString(), feeds, details.fetches)
    if failed(wide):
        return None
    outputs = {node.name: node for node in details.graph.node}
    nodes = [outputs[name.split(":")[0]] for name in details.fetches]
    return [
        y.astype(np.float16) if "T" in n.attr and n.attr["T"].type == codes[0] else y
        for n, y in zip(nodes, wide)
    ]


def run_peer_with_element_shapes(case):
    """The answer when each op on a list is told the whole shape of its elements."""
    details = case.details
    shape = tf.TensorShape(details.element_shape)
    graph = _copy(details.graph)
    for node in graph.node:
        if node.op in ("TensorArrayV3", "TensorArrayGatherV3"):
            node.attr["element_shape"].shape.CopyFrom(shape.as_proto())
        elif node.op == "TensorArrayConcatV3":
            node.attr["element_shape_except0"].shape.CopyFrom(shape[1:].as_proto())
    dims = np.array(details.element_shape, np.int32)
    feeds = details.feeds | {edge.name: dims for edge in details.shape_operands}
    return _run(graph.SerializeToString(), feeds, details.fetches)
