"""Runs the C and Python hosts, against the network worked out in NumPy."""

import subprocess
import tempfile
import unittest

import numpy as np
import onnx

MODEL = "examples/rnn.onnx"


def states():
    graph = onnx.load(MODEL).graph
    weights = {w.name: onnx.numpy_helper.to_array(w) for w in graph.initializer}
    state = weights["start"]
    for x in np.eye(3):
        state = np.tanh(x @ weights["W"] + weights["b"] + state @ weights["U"])
        yield state


class HostsTest(unittest.TestCase):
    def check(self, command, labels, rows):
        printed = subprocess.check_output(command, text=True)
        table = np.array([line.split() for line in printed.splitlines()])
        self.assertEqual(table[:, 0].tolist(), labels)
        np.testing.assert_allclose(table[:, 1:].astype(float), rows, atol=6e-4)

    def test_c(self):
        compiled = self.enterContext(tempfile.TemporaryDirectory()) + "/rnn.mlrt"
        subprocess.run(["tools/mlrt-compile", MODEL, "-o", compiled], check=True)
        rows = list(states())
        labels = ["state"] * 3 + ["last"]
        self.check(["examples/c_host", compiled], labels, [*rows, rows[-1]])

    def test_python(self):
        rows = list(states())
        labels = ["state"] * 3 + ["last"] + ["prefix"] * 3
        self.check(["examples/python_host", MODEL], labels, [*rows, rows[-1], *rows])


if __name__ == "__main__":
    unittest.main()
