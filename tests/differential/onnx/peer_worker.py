"""Runs models in ONNX Runtime, which some invalid inputs crash."""

import onnxruntime

from tests.differential.outcomes import Failure
from tests.differential.worker import serve


def run(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )
    try:
        return onnxruntime.InferenceSession(model, options).run(None, inputs)
    except Exception as error:  # noqa: BLE001, as its errors have no other base.
        return Failure(str(error))


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    serve(run)
