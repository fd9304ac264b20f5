"""Runs graphs in TensorFlow, which some invalid inputs crash."""

import os

# oneDNN's kernels are not TensorFlow's own, and differ from them at the edges.
os.environ |= {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3"}

import numpy as np
import tensorflow as tf
from tensorflow.python.client import pywrap_tf_session as c_api
from tensorflow.python.framework import c_api_util

from tests.differential.outcomes import Failure
from tests.differential.worker import serve

v1 = tf.compat.v1
CONFIG = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
CONFIG.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True
OPTIONS = c_api.TF_NewSessionOptions(config=CONFIG)


def _run(serialized, feeds, fetches):
    """Uses the C API, as the Python objects for a graph would take most of the time."""
    owner, importing = tf.Graph(), c_api_util.ScopedTFImportGraphDefOptions()
    for name in [*feeds, *fetches]:
        node, _, index = name.partition(":")
        c_api.TF_ImportGraphDefOptionsAddReturnOutput(
            importing.options, node, int(index or 0)
        )
    with owner._c_graph.get() as graph, c_api_util.tf_buffer(serialized) as buffer:
        imported = c_api_util.ScopedTFImportGraphDefResults(
            c_api.TF_GraphImportGraphDefWithResults(graph, buffer, importing.options)
        )
        edges = c_api.TF_ImportGraphDefResultsReturnOutputs(imported.results)
        inputs = {
            edge: np.array(x, order="C") for edge, x in zip(edges, feeds.values())
        }
        outputs = edges[len(feeds) :]
        session = c_api.TF_NewSessionRef(graph, OPTIONS)
        try:
            found = c_api.TF_SessionRun_wrapper(
                session, None, inputs, outputs, [], None
            )
            return [np.array(y) for y in found]
        finally:
            c_api.TF_CloseSession(session)
            c_api.TF_DeleteSession(session)


def run(*arguments):
    try:
        return _run(*arguments)
    except tf.errors.OpError as error:
        return Failure(error.message.splitlines()[0])


if __name__ == "__main__":
    serve(run)
