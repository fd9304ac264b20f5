"""Writes a small recurrent network as ONNX: python make_rnn.py rnn.onnx

Each step reads a row of `xs` and updates the state: h = tanh(x W + h U + b).
Try it with: mlrt-run rnn.onnx --input 'xs=[[1,0,0],[0,1,0]]'
"""

import sys

import numpy as np
import onnx

INPUT_SIZE = 3
STATE_SIZE = 4

GRAPH = f"""
<ir_version: 9, opset_import: ["" : 18]>
rnn (float[T, {INPUT_SIZE}] xs) => (float[{STATE_SIZE}] last, float[T, {STATE_SIZE}] states) {{
  last, states = Scan (start, xs) <num_scan_inputs = 1, body = step
      (float[{STATE_SIZE}] h, float[{INPUT_SIZE}] x) => (float[{STATE_SIZE}] next, float[{STATE_SIZE}] state) {{
    product = MatMul (x, W)
    from_input = Add (product, b)
    from_state = MatMul (h, U)
    sum = Add (from_input, from_state)
    next = Tanh (sum)
    state = Identity (next)
  }}>
}}
"""


def make_model() -> onnx.ModelProto:
    random = np.random.default_rng(0)
    weights = {
        "W": random.uniform(-1, 1, (INPUT_SIZE, STATE_SIZE)),
        "U": random.uniform(-1, 1, (STATE_SIZE, STATE_SIZE)),
        "b": random.uniform(-1, 1, STATE_SIZE),
        "start": np.zeros(STATE_SIZE),
    }
    model = onnx.parser.parse_model(GRAPH)
    for name, values in weights.items():
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(values.astype(np.float32), name)
        )
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    onnx.save(make_model(), sys.argv[1])
