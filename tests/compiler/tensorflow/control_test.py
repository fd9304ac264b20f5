"""Loops, branches, lists, arrays and stacks, in both of TensorFlow's forms."""

import unittest

import numpy as np
from graphs import Failed, Graph, Refused, f32, i32
from numpy.testing import assert_allclose, assert_array_equal

ROWS = np.arange(12, dtype=f32).reshape(4, 3)


def map_rows(size, **attributes):
    """Negates the first n rows of x, into a list of `size` that may be n."""
    g = Graph()
    x, n = g.input("x", dims=[-1, 3]), g.input("n", i32)

    def body(f, i, n, rows, out):
        row = f.Neg(f.TensorListGetItem(rows, i, [3]))
        return [f.AddV2(i, 1), n, rows, f.TensorListSetItem(out, i, row)]

    loop = g.StatelessWhile(
        0,
        n,
        g.TensorListFromTensor(x, [3]),
        g.TensorListReserve(-1, size, element_dtype=f32),
        cond=g.function(lambda f, i, n, rows, out: [f.Less(i, n)]),
        body=g.function(body),
        **attributes,
    )
    return g, g.TensorListStack(loop + ":3", [3])


class FunctionalTest(unittest.TestCase):
    def test_what_is_true(self):
        g = Graph()
        y = g.If(
            g.input("x", dims=None),
            then_branch=g.function(lambda f: [f.constant(1)]),
            else_branch=g.function(lambda f: [f.constant(0)]),
        )
        for x, expected in [(0, 0), (-0.5, 1), ([0], 1), ([[0, 0]], 1), ([], 0)]:
            self.assertEqual(g.run(y, x=f32(x)), expected, x)

    def test_case_takes_the_last_branch_out_of_range(self):
        g = Graph()
        branches = [
            g.function(lambda f, x: [f.Neg(x)]),
            g.function(lambda f, x: [x]),
            g.function(lambda f, x: [f.Square(x)]),
        ]
        i = g.input("i", i32)
        switch = g._SwitchN(3, i, num_outs=3)
        ys = [
            g.Case(i, 3, branches=branches),
            g.Merge(g.Square(switch + ":2"), g.Neg(switch), switch + ":1"),
        ]
        for index, expected in [(0, -3), (1, 3), (2, 9), (7, 9), (-1, 9)]:
            self.assertEqual(g.run(ys, i=i32(index)), [expected] * 2)

    def test_unset_elements_are_zeros(self):
        g, y = map_rows(3)
        for flags in ([], ["-O0"]):
            for n in (0, 2, 3):
                expected = np.pad(-ROWS[:n], [(0, 3 - n), (0, 0)])
                assert_array_equal(g.run(y, *flags, x=ROWS, n=i32(n)), expected)
            with self.assertRaisesRegex(Failed, "out of range.*iteration 3"):
                g.run(y, *flags, x=ROWS, n=i32(4))

    def test_a_reserved_list_grows_instead(self):
        g, y = map_rows("n")
        self.assertEqual(g.run(y, x=ROWS, n=i32(0)).shape, (0, 3))
        assert_array_equal(g.run(y, x=ROWS, n=i32(4)), -ROWS)
        text = g.compile(y, "--print-after=reserved-lists")
        self.assertIn("list_push", text)
        self.assertNotIn("list_set", text)

    def test_only_a_small_window_is_a_cap(self):
        for window, is_capped in [(4, True), (10, False), (32, False)]:
            g, y = map_rows("n", parallel_iterations=window)
            self.assertEqual(
                "max_auto_window" in g.compile(y, "--print-after=inline"), is_capped
            )

    def test_a_carried_shape_may_grow(self):
        g = Graph()
        loop = g.While(
            [1.0],
            cond=g.function(lambda f, x: [f.Less(f.Size(x), 5)]),
            body=g.function(lambda f, x: [f.ConcatV2(x, f.Neg(x), 0)]),
        )
        assert_array_equal(g.run(loop), [1, -1, -1, 1, -1, 1, 1, -1])

    def test_deep_nesting_is_imported_quickly(self):
        g = Graph()
        test = g.function(lambda f, i, x: [f.Less(i, 1)])
        body = g.function(lambda f, i, x: [f.AddV2(i, 1), f.Neg(x)])
        for _ in range(24):
            body = g.function(
                lambda f, i, x, *, inner=body: [
                    f.AddV2(i, 1),
                    f.While(0, x, cond=test, body=inner) + ":output:1",
                ]
            )
        self.assertEqual(
            g.run(g.While(0, g.input("x"), cond=test, body=body) + ":1", x=f32(2)), -2
        )

    def test_lists_and_optionals_are_saved_on_a_list(self):
        g = Graph()
        variant = {"element_dtype": np.void}
        rows = g.TensorListFromTensor(g.input("x", dims=[-1, 3]), [3])
        saved = g.EmptyTensorList(-1, -1, **variant)
        for element in (g.OptionalNone(), g.OptionalFromValue(7.0), rows):
            saved = g.TensorListPushBack(saved, element, **variant)
        popped = [saved := g.TensorListPopBack(saved, -1, **variant) for _ in range(3)]
        last = g.TensorListPopBack(popped[0] + ":1", [3], element_dtype=f32)
        before = g.TensorListPopBack(last, [3], element_dtype=f32)
        seven, none = (
            g.OptionalGetValue(x + ":1", output_types=f32) for x in popped[1:]
        )
        found = g.run([last + ":1", before + ":1", seven], x=ROWS)
        assert_array_equal(found[:2], ROWS[[3, 2]])
        self.assertEqual(found[2], 7)
        self.assertRaisesRegex(Failed, "empty", g.run, none, x=ROWS)

    def test_recursion_is_refused(self):
        g = Graph()
        endless = g.function(lambda f, x: [f.PartitionedCall(x, f=f)])
        self.assertRaisesRegex(
            Refused, "calls itself", g.run, g.PartitionedCall(1, f=endless)
        )

    def test_an_assertion_fails_the_run(self):
        g = Graph()
        check = g.Assert(g.Greater(g.input("x"), 0.0), ["a message"], name="positive")
        y = g.Sqrt("x", "^" + check)
        self.assertEqual(g.run(y, x=f32(4)), 2)
        self.assertRaisesRegex(Failed, "positive", g.run, y, x=f32(-4))


class V1Test(unittest.TestCase):
    def test_a_branch_in_a_loop_in_a_loop(self):
        g = Graph()

        def step(n, steps):
            is_even = g.Equal(g.FloorMod(n, 2), 0)
            n = g.v1_cond(
                is_even,
                n,
                lambda n: g.FloorDiv(n, 2),
                lambda n: g.AddV2(g.Mul(n, 3), 1),
            )
            return n, g.AddV2(steps, 1)

        def add_steps(i, total, _):
            return g.AddV2(i, 1), g.v1_while(
                "inner", lambda n, _: g.Greater(n, 1), step, [i, total]
            )[1]

        total = g.v1_while(
            "outer",
            lambda i, _, n: g.LessEqual(i, n),
            add_steps,
            [1, 0],
            [g.input("n", i32)],
        )[1]
        self.assertEqual(g.run(total, n=i32(0)), 0)
        self.assertEqual(g.run(total, n=i32(7)), 1 + 7 + 2 + 5 + 8 + 16)

    def test_only_the_branch_taken_runs(self):
        g = Graph()
        x = g.input("x", i32)
        is_zero = g.Equal(x, 0)
        first = g.v1_cond(is_zero, x, g.Identity, lambda x: g.Div(60, x))
        second = g.v1_cond(is_zero, g.AddV2(first, 1), g.Neg, g.Square)
        self.assertEqual(g.run([second, second + ":1"], x=i32(0)), [-1, 1])
        self.assertEqual(g.run([second, second + ":1"], x=i32(20)), [16, 0])

    def test_tensor_arrays(self):
        g = Graph()
        x = g.input("x", dims=[-1, 3])
        n = g.StridedSlice(g.Shape(x), [0], [1], [1], shrink_axis_mask=1)
        rows = g.TensorArrayV3(n, dtype=f32)
        filled = g.TensorArrayScatterV3(rows, g.Range(0, n, 1), x, rows + ":1")
        out = g.TensorArrayV3(0, dtype=f32, dynamic_size=True, clear_after_read=False)

        def body(i, flow, _, rows, filled, out):
            row = g.Neg(g.TensorArrayReadV3(rows, i, filled))
            return g.AddV2(i, 1), g.TensorArrayWriteV3(out, i, row, flow)

        flow = g.v1_while(
            "map",
            lambda i, _, n, *rest: g.Less(i, n),
            body,
            [0, out + ":1"],
            [n, rows, filled, out],
        )[1]
        fetches = [
            g.TensorArraySizeV3(out, flow),
            g.TensorArrayGatherV3(out, [3, 0], flow),
            g.TensorArrayConcatV3(out, flow),
        ]
        size, picked, joined = g.run(fetches, x=ROWS)
        self.assertEqual(size, 4)
        assert_array_equal(picked, -ROWS[[3, 0]])
        assert_array_equal(joined, -ROWS.ravel())

    def test_a_gradient_pops_what_the_forward_loop_pushed(self):
        g = Graph()
        stack = g.StackV2(-1, elem_type=f32)

        def forward(i, h, stack):
            h = g.Tanh(h)
            return (g.AddV2(i, 1), "^" + g.StackPushV2(stack, h)), h

        def backward(i, slope, stack):
            return g.Sub(i, 1), g.TanhGrad(g.StackPopV2(stack, "^" + i[:-2]), slope)

        count = g.v1_while(
            "f", lambda i, *_: g.Less(i, 3), forward, [0, g.input("x")], [stack]
        )[0]
        slope = g.v1_while(
            "b", lambda i, *_: g.Greater(i, 0), backward, [count, 1.0], [stack]
        )[1]
        h, expected = 0.8, 1
        for _ in range(3):
            h = np.tanh(h)
            expected *= 1 - h * h
        assert_allclose(g.run(slope, x=f32(0.8)), expected, rtol=1e-5)

    def test_each_source_has_its_own_gradient_array(self):
        g = Graph()
        array = g.TensorArrayV3(1, dtype=f32)
        flow, totals = array + ":1", []
        for source, value in [("b", 1.0), ("a", 2.0), ("b", 4.0)]:
            gradient = g.TensorArrayGradV3(array, flow, source=source)
            flow = g.TensorArrayWriteV3(gradient, 0, value, gradient + ":1")
            totals.append(g.TensorArrayReadV3(gradient, 0, flow))
            flow = g.Identity(flow, "^" + totals[-1])
        self.assertEqual(g.run(totals), [1, 2, 5])

    def test_a_branch_cannot_change_the_type_of_an_array(self):
        g = Graph()
        array = g.TensorArrayV3(1, dtype=f32)
        flow = g.v1_cond(
            g.input("c", bool),
            array + ":1",
            lambda flow: g.TensorArrayScatterV3(array, [0], [7], flow),
            g.Identity,
        )
        self.assertRaisesRegex(Refused, "i32", g.run, g.TensorArraySizeV3(array, flow))

    def test_a_merge_may_wait_only_for_its_own_branches(self):
        g = Graph()
        own, other = (g.Switch(1, g.input(name, bool)) for name in "ab")
        good, bad = (
            g.Merge(g.Neg(own), own + ":1", "^" + g.Identity(switch + ":1"))
            for switch in (own, other)
        )
        self.assertEqual(g.run(good, a=False), -1)
        self.assertRaisesRegex(Refused, "another loop or branch", g.run, bad)

    def test_a_malformed_frame_is_named(self):
        def rewire(op, change):
            g = Graph()
            y = g.v1_while(
                "broken", lambda i: g.Less(i, 3), lambda i: [g.AddV2(i, 1)], [0]
            )[0]
            change(
                next(n for n in g.proto.node if n.op == op),
                {n.op: n.name for n in g.proto.node},
            )
            self.assertRaisesRegex(Refused, "frame 'broken'", g.run, y)

        rewire("LoopCond", lambda node, _: setattr(node, "op", "Identity"))
        rewire("Exit", lambda node, _: setattr(node, "op", "Identity"))
        rewire("Exit", lambda node, named: node.input.__setitem__(0, named["Merge"]))
        rewire("Less", lambda node, named: node.input.__setitem__(0, named["Enter"]))


if __name__ == "__main__":
    unittest.main()
