"""What goes into a model and what comes out."""

import array
import importlib.util
import json
import pickle
import resource
import tempfile
import unittest
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal
from programs import assemble, example, identity

import mlrt

DTYPES = {"bool": "bool"} | {
    f"{name[0]}{bits}": f"{name}{bits}"
    for name in ("int", "uint", "float")
    for bits in (8, 16, 32, 64)
    if (name, bits) != ("float", 8)
}


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def through(type, value):
    return identity(type).run({"x": value})["y"]


class ValuesTest(unittest.TestCase):
    def test_every_type_and_rank(self):
        for name, dtype in DTYPES.items():
            model = identity(f"{name}[*]")
            self.assertEqual(model.inputs[0].dtype, dtype)
            for shape in [(), (0,), (3,), (2, 0, 2), (2, 3)]:
                x = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
                assert_array_equal(model.run({"x": x})["y"], x, strict=True)

    def test_any_byte_but_zero_is_true(self):
        for given, expected in [([0, 1, 2, 255], [0, 1, 1, 1]), (7, 1)]:
            y = through("bool[*]", np.array(given, np.uint8).view(bool))
            self.assertEqual(y.view(np.uint8).tolist(), expected)

    def test_every_layout(self):
        x = np.arange(12, dtype=np.float32).reshape(3, 4)
        unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1)
        read_only = np.frombuffer(x.tobytes(), np.float32)
        repeated = np.broadcast_to(x[0], (2, 4))
        model = identity("f32[*]")
        for layout in [
            x.T,
            x[::-1, ::2],
            x.astype(">f4"),
            unaligned,
            read_only,
            repeated,
        ]:
            assert_array_equal(model.run({"x": layout})["y"], layout)

    def test_dlpack_and_buffers(self):
        x = np.arange(12, dtype=np.int32).reshape(3, 4)
        assert_array_equal(through("i32[*]", OnlyDlpack(x)), x)
        assert_array_equal(through("i32[*]", OnlyDlpack(x.T[1:])), x.T[1:])
        assert_array_equal(through("i32[*]", array.array("i", [1, 2])), [1, 2])
        y = through("i32[*]", x)
        self.assertTrue(np.shares_memory(np.from_dlpack(y), y))

    @unittest.skipUnless(importlib.util.find_spec("ml_dtypes"), "it needs ml_dtypes")
    def test_bfloat16(self):
        from ml_dtypes import bfloat16

        x = np.array([[1.5, -2], [0, 3]], bfloat16)
        assert_array_equal(through("bf16[*]", x.T), x.T, strict=True)
        assert_array_equal(through("bf16[*]", x.tolist()), x, strict=True)

    def test_python_numbers_take_the_type_of_the_input(self):
        for type, value in [
            ("i32", 3),
            ("f32", 3),
            ("f16", 0.5),
            ("bool", True),
            ("u64[2]", [2**64 - 1, 1]),
            ("i8[2,1]", ((1,), (-2.0,))),
            ("i64[?]", []),
            ("f64[?]", range(3)),
        ]:
            expected = np.array(value, DTYPES[type.split("[")[0]])
            assert_array_equal(through(type, value), expected, strict=True)

    def test_no_value_is_changed_to_fit(self):
        for type, value in [
            ("i32", 2.5),
            ("i32", float("nan")),
            ("i8", 300),
            ("u8[1]", [-1]),
            ("i8[1,1]", [np.array([300])]),
            ("i64", 2**70),
            ("bool", 2),
            ("f32", 1e300),
            ("i64", "3"),
            ("i64[1]", ["3"]),
            ("i64[*]", [[1], [1, 2]]),
            ("f32", np.float64(1)),
            ("f32", np.complex64(1)),
            ("f32[2]", [1, 2, 3]),
            ("f32[*]", np.zeros([1] * 9, np.float32)),
            ("f32", None),
            ("f32", {}),
        ]:
            with self.subTest(type), self.assertRaisesRegex(mlrt.Error, "input 'x'"):
                through(type, value)

    def test_lists_and_optionals(self):
        first, second = through("list<f32[*]>", [[1, 2], np.float32(3)])
        assert_array_equal(first, [1, 2])
        assert_array_equal(second, 3)
        self.assertEqual(through("list<f32[*]>", ()), [])
        self.assertIsNone(through("optional<i64>", None))
        self.assertEqual(through("optional<i64>", 4), 4)
        self.assertEqual(identity("optional<i64>").run(), {"y": None})

    def test_outputs_are_the_callers_own(self):
        model = assemble("""
            const @c = i64[2] [1, 2]
            func @main(%x: i64[2]) -> (x: i64[2], c: i64[2], a: i64[2], b: i64[2]) {
              %sum = add %x, @c
              return %x, @c, %sum, %sum
            }""")
        x = np.array([10, 20])
        for _ in range(2):
            outputs = model.run({"x": x})
            for output in outputs.values():
                output += 1
            self.assertEqual([y[0] for y in outputs.values()], [11, 2, 12, 12])

    def test_large_arrays_are_not_copied(self):
        def peak():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

        model = assemble(
            "func @main(%x: f32[?]) -> (y: f32[?]) {\n%y = neg %x\nreturn %y\n}"
        )
        x = np.ones(2**25, np.float32)
        before = peak()
        for given in [x, OnlyDlpack(x)]:
            self.assertEqual(model.run({"x": given})["y"][-1], -1)
        self.assertLess(peak() - before, 1.5 * x.nbytes)  # The output is one.

    def test_ports(self):
        model = mlrt.load("examples/rnn.onnx", input_shapes={"xs": [5, None]})
        xs = mlrt.Port("xs", "float32", (5, 3), False, False, False, "f32[5,3]")
        self.assertEqual(model.inputs, (xs,))
        streams = {port.name: port.can_stream for port in model.outputs}
        self.assertEqual(streams, {"last": False, "states": True})

    def test_names_that_are_not_utf8(self):
        model = assemble('func @main(%"\\xff": i64) -> (y: i64) {\nreturn %"\\xff"\n}')
        self.assertEqual(model.run({model.inputs[0].name: 1}), {"y": 1})
        with self.assertRaisesRegex(mlrt.Error, r"'\\xff' is missing"):
            model.run()

    def test_a_model_pickles(self):
        model = mlrt.load("examples/rnn.onnx", threads=1)
        inputs = {"xs": np.ones((40, 3), np.float32)}
        for copy in [
            pickle.loads(pickle.dumps(model)),
            mlrt.from_bytes(model.to_bytes()),
        ]:
            self.assertEqual(copy.outputs, model.outputs)
            assert_array_equal(copy.run(inputs)["states"], model.run(inputs)["states"])

    def test_a_tuning_survives_a_pickle(self):
        text = 'source "mine"\n' + Path("examples/lookup.mlasm").read_text()
        plain = assemble(text)
        (loop,) = plain.__getstate__()["windows"]
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), "tuning.json")
        tuning = {"version": 1, "model": "mine", "parallel_iterations": {loop: 1}}
        path.write_text(json.dumps(tuning))
        copy = pickle.loads(pickle.dumps(assemble(text, tuning=path)))
        self.assertEqual(copy.__getstate__()["windows"], {loop: 1})
        # Each of these waits 1 ms, and a window of 1 lets none overlap.
        with self.assertRaises(mlrt.DeadlineExceededError):
            copy.run({"n": 200}, timeout=0.1)
        with self.assertRaisesRegex(mlrt.InvalidArgumentError, "another model"):
            mlrt.from_bytes(example("count").to_bytes(), tuning=path)

    def test_errors(self):
        count = example("count")
        with self.assertRaisesRegex(FileNotFoundError, "absent.onnx"):
            mlrt.load("absent.onnx")
        with self.assertRaisesRegex(ValueError, "test.mlasm:1:"):
            assemble("nonsense")
        with self.assertRaises(mlrt.InvalidArgumentError):
            mlrt.from_bytes(count.to_bytes()[:-9])
        with self.assertRaisesRegex(ValueError, "no input 'm'; the program takes 'n'"):
            count.run({"m": 1})
        with self.assertRaisesRegex(TypeError, "dict of values by name"):
            count.run(np.ones(3))
        with self.assertRaisesRegex(ValueError, "threads"):
            example("count", threads=0)
        for name, value in [
            ("timeout", float("nan")),
            ("max_memory", 2**63),
            ("parallel_iterations", 0),
            ("parallel_iterations", "many"),
        ]:
            with self.assertRaisesRegex(mlrt.InvalidArgumentError, name):
                count.run({"n": 1}, **{name: value})


if __name__ == "__main__":
    unittest.main()
