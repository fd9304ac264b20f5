"""Compares mlrt with a peer in one process: coexist.py RTLD_LOCAL mlrt tensorflow"""

import importlib
import os
import sys
import tempfile

import numpy as np

scope, *order = sys.argv[1:]
for name in order:
    # A host's own libraries are global, so a peer's may be too.
    sys.setdlopenflags(
        os.RTLD_NOW | getattr(os, "RTLD_LOCAL" if name == "mlrt" else scope)
    )
    importlib.import_module(name)
    sys.setdlopenflags(os.RTLD_NOW)
mlrt = sys.modules["mlrt"]
xs = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)

if tf := sys.modules.get("tensorflow"):
    module = tf.Module()
    module.scan = tf.function(
        lambda xs: {"states": tf.scan(lambda state, x: tf.tanh(state + x), xs)},
        input_signature=[tf.TensorSpec([None, 3])],
    )
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, signatures=module.scan)
        model = mlrt.load(folder)
    states = model.run({"xs": tf.constant(xs)}, parallel_iterations=2)["states"]
    expected = module.scan(xs)["states"]
else:
    model = mlrt.load("examples/rnn.onnx")
    states = model.run({"xs": xs}, parallel_iterations=2)["states"]
    session = sys.modules["onnxruntime"].InferenceSession("examples/rnn.onnx")
    (expected,) = session.run(["states"], {"xs": xs})

np.testing.assert_allclose(states, expected, atol=1e-5)
np.testing.assert_raises(mlrt.InvalidArgumentError, model.run, {})
