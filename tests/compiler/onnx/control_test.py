"""Loops, branches, sequences and functions."""

import unittest
from pathlib import Path

import harness
import numpy as np
import onnx
from harness import assert_same, parse, run
from numpy import float32 as f32
from numpy import int64 as i64


class LoopTest(harness.ModelTest):
    def test_example(self):
        path, xs = Path("examples/rnn.onnx"), self.floats(50, 3)
        w, u, b, h = map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer)
        states = [h := np.tanh(x @ w + h @ u + b) for x in xs]
        assert_same(run(path, {"xs": xs}), [h, states])

    def test_stops_at_whichever_of_count_and_condition_comes_first(self):
        for header, n, go, trips in [
            ("n, go", 9, True, 4),
            ("n, go", 2, True, 2),
            ("n, go", 9, False, 0),
            ("n, go", -1, True, 0),
            ("n, go", 2**63 - 1, True, 4),
            ('n, ""', 9, False, 4),
            ('"", go', 0, True, 4),
        ]:
            model = parse(f"""g (int64 n, bool go) => (int64[N] all) <int64 three = {{3}}> {{
                all = Loop ({header}) <body = b (int64 i, bool c) => (bool more, int64 y) {{
                  more = Less (i, three)  y = Identity (i) }}> }}""")
            with self.subTest(header=header, n=n, go=go):
                self.check(model, {"n": i64(n), "go": np.bool_(go)}, np.arange(trips))

    def test_body_may_declare_its_iteration_number_as_a_vector(self):
        model = parse("""g (int64[1] n, bool[1] go) => (int64[N, 1] all) {
            all = Loop (n, go) <body = b (int64[1] i, bool[1] c) => (bool[1] c, int64[1] i) {}> }""")
        self.check(model, {"n": i64([3]), "go": np.array([True])}, i64([[0], [1], [2]]))

    def test_empty_output_takes_inferred_dims_before_declared_ones(self):
        model = parse("""g (int64 n, float[2, A, B] x) => (float[N] all) {
            all = Loop (n, "") <body = b (int64 i, bool c) => (bool c, float[7, 3, B] y) { y = Neg (x) }> }""")
        assert_same(
            run(model, {"n": i64(0), "x": self.floats(2, 3, 4)}),
            [np.zeros((0, 2, 3, 0), f32)],
        )

    def test_carried_value_may_change_rank(self):
        model = parse("""g (int64 n, float x) => (float[1] y) <int64[1] front = {0}> {
            y = Loop (n, "", x) <body = b (int64 i, bool c, float a) => (bool c, float a2) {
              a2 = Unsqueeze (a, front) }> }""")
        self.check(model, {"n": i64(3), "x": f32(5)}, f32([[[5]]]))

    def test_error_names_the_node_and_the_iteration(self):
        model = parse("""g (int64 n, float[3] x) => (float[N] all) {
            all = Loop (n, "") <body = b (int64 i, bool c) => (bool c, float y) { [pick] y = Gather (x, i) }> }""")
        with self.assertRaisesRegex(
            harness.Failed, r"(?s)(?=.*node 'pick' \(Gather\)).*iteration 3"
        ):
            run(model, {"n": i64(9), "x": self.floats(3)})


class ScanTest(harness.ModelTest):
    BODY = "body = b (float[2] a, float[2] p, float[2] q) => (float[2] a2, float[2] a2) { m = Mul (p, q)  a2 = Add (a, m) }"

    def test_axes_and_directions(self):
        model = parse(f"""g (float[2] s, float[2, T] x, float[T, 2] y) => (float[2] last, float[2, T] all) {{
            last, all = Scan (s, x, y) <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
                scan_output_axes = [1], scan_output_directions = [1], {self.BODY}> }}""")
        s, x, y = self.floats(2), self.floats(2, 5), self.floats(5, 2)
        sums = s + np.cumsum(x.T * y[::-1], 0)
        self.check(model, {"s": s, "x": x, "y": y}, sums[-1], sums[::-1].T)
        with self.assertRaisesRegex(harness.Failed, "differ in length"):
            run(model, {"s": s, "x": x, "y": self.floats(6, 2)})

    def test_opset_8_has_batches_and_lengths(self):
        text = f"""g (int64[3] n, float[3, 2] s, float[3, 4, 2] x) => (float[3, 2] last, float[3, 4, 2] all) {{
            last, all = Scan (n, s, x, x) <num_scan_inputs = 2, directions = [0, 1], {self.BODY}> }}"""
        lengths, s, x = i64([4, 0, 2]), self.floats(3, 2), self.floats(3, 4, 2)
        last, sums = s.copy(), np.zeros_like(x)
        for i, n in enumerate(lengths):
            for t in range(n):
                sums[i, t] = last[i] = last[i] + x[i, t] * x[i, n - 1 - t]
        self.check(parse(text, 8), {"n": lengths, "s": s, "x": x}, last, sums)

    def test_sequence_map_needs_equal_lengths(self):
        model = parse("""g (float[A, 2] x, float[B, 2] y) => (float[A, 2] z) {
            xs = SplitToSequence <keepdims = 0> (x)  ys = SplitToSequence <keepdims = 0> (y)
            zs = SequenceMap (xs, ys) <body = b (float[2] p, float[2] q) => (float[2] r) { r = Sub (p, q) }>
            z = ConcatFromSequence <axis = 0, new_axis = 1> (zs) }""")
        x, y = self.floats(40, 2), self.floats(40, 2)
        self.check(model, {"x": x, "y": y}, x - y)
        with self.assertRaisesRegex(harness.Failed, "differ in length"):
            run(model, {"x": x[1:], "y": y})


class FunctionTest(harness.ModelTest):
    def test_attributes_pass_through_calls_and_have_defaults(self):
        model = parse("""
            g (float[3] x) => (float[3] a, float[3] b, float[3] c) {
              a = local.Outer <slope = 0.5> (x)  b = local.Outer (x)  c = local.Inner (x) }
            <domain: "local", opset_import: ["" : 18, "local" : 1]>
            Outer <slope: float = 0.25> (x) => (y) { y = local.Inner <s: float = @slope> (x) }
            <domain: "local", opset_import: ["" : 18]>
            Inner <s> (x) => (y) { y = LeakyRelu <alpha: float = @s> (x) }""")
        self.check(
            model,
            {"x": f32([-4, 0, 4])},
            f32([-2, 0, 4]),
            f32([-1, 0, 4]),
            f32([-0.04, 0, 4]),
        )

    def test_omitted_input_stays_omitted(self):
        model = parse("""
            g (float[3] x, float top) => (float[3] y) { y = local.Limit (x, "", top) }
            <domain: "local", opset_import: ["" : 18]>
            Limit (x, low, high) => (y) { y = Clip (x, low, high) }""")
        self.check(model, {"x": f32([-4, 0, 4]), "top": f32(1)}, f32([-4, 0, 1]))

    def test_function_sees_no_outer_name(self):
        model = parse("""
            g (float x) => (float y) { y = local.Peek (x) }
            <domain: "local", opset_import: ["" : 18]> Peek (a) => (b) { b = Add (a, x) }""")
        with self.assertRaisesRegex(harness.Refused, "'x' is not defined"):
            run(model, {"x": f32(1)})

    def test_recursion_is_refused(self):
        model = parse("""
            g (float x) => (float y) { y = local.Again (x) }
            <domain: "local", opset_import: ["local" : 1]> Again (a) => (b) { b = local.Again (a) }""")
        with self.assertRaisesRegex(harness.Refused, "'Again' calls itself"):
            run(model, {"x": f32(1)})


if __name__ == "__main__":
    unittest.main()
