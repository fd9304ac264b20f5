"""Writes a three-layer GRU and an input: python make_gru.py gru.onnx gru.npz

One loop steps through time, and each step goes through all the layers.
docs/tuning.md tunes it. The weights are random.
"""

import sys

import numpy as np
import onnx

LAYERS = (1, 2, 3)
SIZE = 128
STEPS = 512


def layer(n: int) -> str:
    x = "x" if n == 1 else f"next{n - 1}"
    return f"""
    product{n} = MatMul ({x}, W{n})
    from_input{n} = Add (product{n}, b{n})
    from_state{n} = MatMul (h{n}, U{n})
    xz{n}, xr{n}, xc{n} = Split <num_outputs = 3> (from_input{n})
    hz{n}, hr{n}, hc{n} = Split <num_outputs = 3> (from_state{n})
    z{n} = Add (xz{n}, hz{n})
    keep{n} = Sigmoid (z{n})
    r{n} = Add (xr{n}, hr{n})
    reset{n} = Sigmoid (r{n})
    recalled{n} = Mul (reset{n}, hc{n})
    c{n} = Add (xc{n}, recalled{n})
    candidate{n} = Tanh (c{n})
    gap{n} = Sub (h{n}, candidate{n})
    kept{n} = Mul (keep{n}, gap{n})
    next{n} = Add (candidate{n}, kept{n})"""


def vectors(stem: str) -> str:
    return ", ".join(f"float[{SIZE}] {stem}{n}" for n in LAYERS)


GRAPH = f"""
<ir_version: 9, opset_import: ["" : 18]>
gru (float[T, {SIZE}] xs) => ({vectors("last")}) {{
  last1, last2, last3 = Scan (start, start, start, xs) <num_scan_inputs = 1, body = step
      ({vectors("h")}, float[{SIZE}] x) => ({vectors("next")}) {{
    {"".join(layer(n) for n in LAYERS)}
  }}>
}}
"""


def make_model(random: np.random.Generator) -> onnx.ModelProto:
    weights = {"start": np.zeros(SIZE)}
    for n in LAYERS:
        weights[f"W{n}"] = random.normal(0, SIZE**-0.5, (SIZE, 3 * SIZE))
        weights[f"U{n}"] = random.normal(0, SIZE**-0.5, (SIZE, 3 * SIZE))
        weights[f"b{n}"] = random.normal(0, 0.1, 3 * SIZE)
    model = onnx.parser.parse_model(GRAPH)
    model.graph.node[0].name = "time"
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(values.astype(np.float32), name)
        for name, values in weights.items()
    )
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    onnx.save(make_model(generator), sys.argv[1])
    np.savez(sys.argv[2], xs=generator.normal(size=(STEPS, SIZE)).astype(np.float32))
