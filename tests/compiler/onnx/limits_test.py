"""Models that are very large or deep, and small files that claim to be."""

import os
import unittest

import harness
import onnx
from harness import assert_same, parse, run
from numpy import float32 as f32
from onnx import TensorProto, helper

from tests.support.caps import capped

X = {"x": f32([1, 2])}


def setUpModule():
    unittest.enterModuleContext(capped(mebibytes=400, cpu_seconds=15))


def calls(depth, step, last="c = Neg (a)", first="y = local.F0 (x)", takes=""):
    """Functions that each do `step`, where NEXT is the one after it."""
    bodies = [step.replace("NEXT", f"local.F{i + 1}") for i in range(depth - 1)]
    functions = "".join(
        f'<domain: "local"> F{i} {takes} (a) => (c) {{ {body} }}'
        for i, body in enumerate([*bodies, last])
    )
    return parse(f"g (float[2] x) => (float[2] y) {{ {first} }} {functions}")


class ExpansionTest(unittest.TestCase):
    def assert_too_large(self, model):
        with self.assertRaisesRegex(harness.Refused, "1000000 nodes or 256 MiB"):
            run(model, X)

    def test_calls_nest_64_deep(self):
        assert_same(run(calls(64, "c = NEXT (a)"), X), [-X["x"]])
        with self.assertRaisesRegex(harness.Refused, "limit of 64"):
            run(calls(65, "c = NEXT (a)"), X)

    def test_doubling_is_refused_before_any_node_is_built(self):
        self.assert_too_large(
            calls(50, "b = NEXT (a)  c = NEXT (b)", last="c = Neg (undefined)")
        )

    def test_an_attribute_counts_each_time_that_it_is_passed_on(self):
        call = "NEXT <v: ints = @v> (a)"
        model = calls(
            12,
            f"b = {call}  c = {call}",
            last="c = Constant <value_ints: ints = @v> ()",
            first="y = local.F0 <v = [0]> (x)",
            takes="<v>",
        )
        model.graph.node[0].attribute[0].ints.extend([0] * 100_000)
        self.assert_too_large(model)

    def test_a_graph_that_doubles_as_it_is_passed_on(self):
        branches = "then_branch: graph = @g, else_branch: graph = @g"
        model = calls(
            40,
            f"c = NEXT <g = t () => (r) {{ r = If <{branches}> (a) }}> (a)",
            last=f"c = If <{branches}> (a)",
            first="y = local.F0 <g = t () => (x) {}> (x)",
            takes="<g>",
        )
        self.assert_too_large(model)

    def test_few_nodes_that_each_make_many_values(self):
        rnn = """
            shape = Constant <value_ints = [1, 1, 2]> ()
            x = Reshape (a, shape)
            w = Constant <value = float[1,2,2] {1, 2, 3, 4}> ()
            y, h = RNN <hidden_size = 2> (x, w, w)
            c = Squeeze (h)"""
        model = calls(17, "b = NEXT (a)  c = NEXT (b)", last=rnn)
        most = 250_000 + model.ByteSize()
        with self.assertRaisesRegex(harness.Refused, f"limit of {most} values"):
            run(model, X)

    def test_a_long_name_is_not_copied_to_each_instruction(self):
        model = parse("g (float[2] x) => (float[2] y) { y = Concat (x, x) }")
        model.graph.node[0].name = "é" * 100_000
        with self.assertRaisesRegex(harness.Refused, r"node 'é{256}\.\.\.' \(Concat"):
            run(model, X)

    def test_a_tensor_must_have_what_it_claims(self):
        for dims, words in [
            ([1] * 9, "rank 9"),
            ([2**40], "has 0 elements"),
            ([2**40, 2**40], "more than 2.48 elements"),
            ([-1], "negative"),
        ]:
            model = parse("g (float[2] x) => (float[2] w) {}")
            model.graph.initializer.add(
                name="w", dims=dims, data_type=TensorProto.FLOAT
            )
            with self.assertRaisesRegex(harness.Refused, words):
                run(model, X)


class SizeTest(unittest.TestCase):
    def test_long_chain(self):
        count = 50_000
        nodes = " ".join(f"v{i + 1} = Add (v{i}, x)" for i in range(count))
        model = parse(
            f"g (float[2] x) => (float[2] v{count}) {{ v0 = Identity (x) {nodes} }}"
        )
        assert_same(run(model, X), [X["x"] * (count + 1)], 0)

    @unittest.skipIf("MLRT_SANITIZER" in os.environ, "its memory has no cap")
    def test_a_model_within_the_limits_may_find_no_memory(self):
        model = calls(18, "b = NEXT (a)  c = NEXT (b)")
        with (
            capped(mebibytes=32, cpu_seconds=15),
            self.assertRaisesRegex(harness.Refused, "out of memory"),
        ):
            run(model, X)

    def nested_loops(self, depth):
        model = parse("g (float[2] x) => (float[2] y) <int64 once = {1}> {}")
        graph = model.graph
        for _ in range(depth):
            graph.node.append(helper.make_node("Loop", ["once", "", "x"], ["y"]))
            graph = (
                graph.node[0]
                .attribute.add(name="body", type=onnx.AttributeProto.GRAPH)
                .g
            )
            graph.input.extend(
                map(helper.make_empty_tensor_value_info, ["i", "c", "x"])
            )
            graph.output.extend(map(helper.make_empty_tensor_value_info, ["c", "y"]))
        graph.node.append(helper.make_node("Neg", ["x"], ["y"]))
        return model

    def test_deep_nesting(self):
        assert_same(run(self.nested_loops(30), X), [-X["x"]])
        for depth in [65, 300]:
            with self.assertRaisesRegex(harness.Refused, "deep"):
                run(self.nested_loops(depth), X)


if __name__ == "__main__":
    unittest.main()
