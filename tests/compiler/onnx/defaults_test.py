"""An initializer that is also an input is that input's default."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
from harness import Refused, assert_same, parse, run

f32, i64 = np.float32, np.int64
MODEL = """g (int64 n, float[2] step, float[2] start, int64[1] shape) => (float[N] y)
    <float[2] step = {1, 2}, float[2] start = {10, 20}, int64[1] shape = {4}> {
  double = Add (step, step)
  last, rows = Loop (n, "", start) <body = b (int64 i, bool c, float[2] a) => (bool c, float[2] b, float[2] row) {
    b = Add (a, double)  row = Identity (b) }>
  y = Reshape (rows, shape) }"""


class DefaultsTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def compile(self, source, name, *flags):
        subprocess.run(
            ["tools/mlrt-compile", source, "-o", self.folder / name, *flags], check=True
        )
        return self.folder / name

    def test_any_of_them_may_be_given(self):
        onnx.save(parse(MODEL), source := self.folder / "model.onnx")
        plain = self.compile(source, "plain.mlrt", "-O0")
        for model in (source, plain, self.compile(source, "fast.mlrt")):
            assert_same(run(model, {"n": i64(2)}), [f32([12, 24, 14, 28])])
            assert_same(
                run(model, {"n": i64(2), "step": f32([0, 1])}), [f32([10, 22, 10, 24])]
            )
            inputs = {"n": i64(1), "start": f32([0, 0]), "shape": i64([2])}
            assert_same(run(model, inputs), [f32([2, 4])])
            with self.assertRaisesRegex(Refused, r"'step'.*f32\[2\]"):
                run(model, {"n": i64(2), "step": f32([1, 2, 3])})

    def test_a_run_that_gives_none_has_the_code_of_a_model_with_constants(self):
        def first_entry(model):
            onnx.save(model, source := self.folder / "model.onnx")
            text = subprocess.check_output(
                ["tools/mlrt-dump", self.compile(source, "m.mlrt")], text=True
            )
            return (
                text[text.index("func @main(") :]
                .partition("func @main.overriding")[0]
                .strip()
            )

        constants = parse(MODEL)
        del constants.graph.input[1:]
        self.assertEqual(first_entry(parse(MODEL)), first_entry(constants))

    def test_before_ir_version_4_they_are_constants(self):
        model = parse(MODEL)
        model.ir_version = 3
        with self.assertRaisesRegex(Refused, "unknown name 'step'"):
            run(model, {"n": i64(2), "step": f32([0, 1])})


if __name__ == "__main__":
    unittest.main()
