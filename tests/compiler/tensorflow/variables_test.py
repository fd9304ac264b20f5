"""When a variable is read, and where its first value comes from."""

import tempfile
import unittest
from pathlib import Path

from graphs import Dims, Failed, Graph, Refused, f32, i32, run
from numpy.testing import assert_array_equal
from saved_models import meta_graph, save, write_checkpoint


class VariablesTest(unittest.TestCase):
    def setUp(self):
        self.g = Graph()
        self.x = self.g.input("x")

    def variable(self, *dims):
        return self.g.VariableV2(dtype=f32, shape=Dims(dims))

    def serve(self, y, init, restore=None, **saved):
        """Saves the graph, and gives `y` for an x of 3."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        signatures = {
            "serving_default": ({"x": "x"}, {"y": y}),
            "__saved_model_init_op": ({}, {"op": init}),
        }
        save(folder, meta_graph(self.g, signatures, restore=restore))
        write_checkpoint(folder / "variables", saved)
        return run(folder, x=f32(3))["y"]

    def test_a_read_shows_the_updates_that_its_reader_waits_for(self):
        g, v = self.g, self.variable(2)
        read = g.Identity(v)
        for update, expected in [
            (g.AssignSub(v, g.Pack(self.x, self.x)), [7, 17]),
            (g.ScatterUpdate(v, 1, self.x), [10, 3]),
            (g.Assign(v, g.Neg(read)), [-10, -20]),
        ]:
            late, early = g.Mul(read, 1.0, "^" + update), g.Mul(read, 1.0)
            for order in (1, -1):
                y = g.Pack(*[late, early][::order])
                found = self.serve(y, g.Assign(v, [10.0, 20.0]))[::order]
                assert_array_equal(found, [expected, [10, 20]])

    def test_a_read_keeps_a_value_that_was_replaced_by_a_larger_one(self):
        g = self.g
        v = g.VariableV2(dtype=f32)
        read = g.Identity(v)
        grown = g.Assign(v, g.ConcatV2(read, g.Pack(self.x), 0), validate_shape=False)
        y = g.ConcatV2(read, grown, 0)
        assert_array_equal(self.serve(y, g.Assign(v, [5.0])), [5, 5, 3])

    def test_a_loop_carries_a_reference(self):
        g, v = self.g, self.variable()
        entered = g.RefEnter(v, frame_name="loop")
        merged = g.RefMerge(entered, "back")
        switch = g.RefSwitch(merged, g.LoopCond(g.Less(merged, 50.0)))
        g.RefNextIteration(g.AssignAdd(switch + ":1", switch + ":1"), name="back")
        y = g.Mul(v, self.x, "^" + g.RefExit(switch))
        self.assertEqual(self.serve(y, g.Assign(v, 1.0)), 64 * 3)

    def test_the_init_op_computes_from_what_was_restored(self):
        g, saved, local = self.g, self.variable(), self.variable(3)
        restore = g.Assign(saved, g.RestoreV2(g.input("prefix", object), ["s"], [""]))
        start = g.v1_cond(
            g.IsVariableInitialized(saved), g.Fill([3], saved), g.Square, g.Neg
        )
        init = g.NoOp("^" + g.Assign(local, start), "^" + g.InitializeTableV2())
        y = g.AssignAdd(local, g.Fill([3], self.x))
        assert_array_equal(self.serve(y, init, restore, s=f32(4)), [19] * 3)

    def test_the_init_op_may_call_a_function(self):
        g = self.g
        v = g.VarHandleOp(dtype=f32, shape=Dims())

        def start(f, v):
            first = f.AssignVariableOp(v, f.Sqrt(49.0))
            return ["^" + f.AssignAddVariableOp(v, 1.0, "^" + first)]

        init = g.StatefulPartitionedCall(v, f=g.function(start))
        self.assertEqual(self.serve(g.Mul(g.ReadVariableOp(v), self.x), init), 24)

    def test_the_init_op_is_bounded(self):
        g, v = self.g, self.variable()
        endless = g.While(
            1.0,
            cond=g.function(lambda f, x: [x]),
            body=g.function(lambda f, x: [f.Neg(x)]),
        )
        huge = g.Sum(g.Fill([2**30], 1.0), [0])
        for start, words in [(endless, "5 seconds"), (huge, "memory")]:
            with self.assertRaisesRegex(Refused, words):
                self.serve(g.Mul(v, self.x), g.Assign(v, start))

    def test_a_variable_may_get_its_first_value_in_a_run(self):
        g = self.g
        v = g.VarHandleOp(dtype=f32, shape=Dims())
        done = g.v1_cond(
            g.Greater(self.x, 0.0),
            self.x,
            lambda x: g.Identity(x, "^" + g.AssignVariableOp(v, x)),
            g.Identity,
        )
        has_value = g.VarIsInitializedOp(v, "^" + done)
        y = g.ReadVariableOp(v, "^" + done)
        self.assertEqual(g.run([has_value, y], x=f32(2)), [True, 2])
        self.assertFalse(g.run(has_value, x=f32(-2)))
        self.assertRaisesRegex(Failed, "uninitialized", g.run, y, x=f32(-2))

    def test_updates_are_checked(self):
        g, v = self.g, self.variable(2)
        for y, words in [
            (g.AssignAdd(v, self.x), "do not match"),
            (g.ScatterAdd(v, [0, 1], g.Pack(self.x)), "updates have shape"),
            (g.ResourceGatherNd(v, g.Neg(i32([[1]]))), "negative"),
        ]:
            with self.assertRaisesRegex(Failed, words):
                self.serve(g.Mul(y, self.x), g.Assign(v, [1.0, 2.0]))


if __name__ == "__main__":
    unittest.main()
