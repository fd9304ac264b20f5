"""Runs ONNX models through mlrt-run."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

MLRT_RUN = os.environ.get("MLRT_RUN", "tools/mlrt-run")


class Refused(Exception):
    """The model could not be loaded."""


class Failed(Exception):
    """The run failed."""


def parse(text, opset=18):
    imports = f'"" : {opset}, "ai.onnx.ml" : 3, "local" : 1'
    return onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{imports}]>\n{text}"
    )


def one_node(op, inputs, num_outputs=1, opset=22, **attributes):
    """A model of one node. Its inputs are named as in `inputs`, where None leaves one out."""
    names = ["" if x is None else name for name, x in inputs.items()]
    outputs = [f"y{i}" for i in range(num_outputs)]
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
        )
        for name, x in inputs.items()
        if x is not None
    ]
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, **attributes)],
        op,
        declared,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def without_ranks(model):
    """A copy whose inputs declare no shape, as is so for the values that a loop carries."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for value in copy.graph.input:
        value.type.tensor_type.ClearField("shape")
    return copy


def run(model, inputs=None, *flags):
    """The outputs, in order, of a model that is a proto, a path or the bytes of a file."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        path = model if isinstance(model, Path) else folder / "model.onnx"
        if path is not model:
            path.write_bytes(
                model if isinstance(model, bytes) else model.SerializeToString()
            )
        np.savez(
            folder / "in.npz",
            **{name: x for name, x in (inputs or {}).items() if x is not None},
        )
        command = [
            MLRT_RUN,
            path,
            "--inputs",
            folder / "in.npz",
            "--save",
            folder / "out.npz",
            *flags,
        ]
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
        if result.returncode in (1, 2):
            raise (Failed if result.returncode == 1 else Refused)(result.stderr)
        assert result.returncode == 0, (
            f"exit status {result.returncode}: {result.stderr}"
        )
        with np.load(folder / "out.npz") as outputs:
            return list(outputs.values())


def assert_same(actual, expected, tolerance=1e-4):
    assert len(actual) == len(expected), (
        f"{len(actual)} outputs, expected {len(expected)}"
    )
    for got, want in zip(actual, map(np.asarray, expected)):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(
                got, want, 10 * tolerance, tolerance, strict=True
            )
        else:
            np.testing.assert_array_equal(got, want, strict=True)


class ModelTest(unittest.TestCase):
    def setUp(self):
        self.random = np.random.default_rng(0)

    def floats(self, *shape):
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def check(self, model, inputs, *expected):
        """Compares the outputs, both with the inputs' shapes declared and without."""
        assert_same(run(model, inputs), expected)
        assert_same(run(without_ranks(model), inputs), expected)

    def check_fails(self, model, inputs):
        """The run must fail, both with the inputs' shapes declared and without."""
        for form in (model, without_ranks(model)):
            with self.assertRaises(Failed):
                run(form, inputs)

    def expect(self, op, inputs, *expected, **attributes):
        """As check(), or check_fails() if nothing is expected. `inputs` is a list."""
        named = {f"x{i}": x for i, x in enumerate(inputs)}
        attributes.setdefault("num_outputs", len(expected) or 1)
        model = one_node(op, named, **attributes)
        if expected:
            self.check(model, named, *expected)
        else:
            self.check_fails(model, named)
