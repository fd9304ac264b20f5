"""Small files that stand for graphs and tensors of any size."""

import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import saved_models
import tensorflow_pb2 as pb
from graphs import Dims, Graph, Refused, Stopped, f32, i32, run, shape_proto
from numpy.testing import assert_array_equal
from saved_models import meta_graph, save, sorted_table, varints, write_checkpoint

from tests.support.caps import capped

TOO_LARGE = "1000000 nodes or 256 MiB"


def setUpModule():
    unittest.enterModuleContext(capped(mebibytes=400, cpu_seconds=15))


def calls(g, depth, copies, last=lambda f, x: [f.Neg(x)]):
    """A chain of functions that each call the next `copies` times."""

    def step(f, x):
        for _ in range(copies):
            x = f.PartitionedCall(x, f=callee)
        return [x]

    callee = g.function(last)
    for _ in range(depth - 1):
        callee = g.function(step)
    return callee


def repeated(g, dims, *given):
    tensor = {"dtype": 3, "tensor_shape": shape_proto(dims), "int_val": given}
    return g.Const(value=pb.AttrValue(tensor=tensor))


class GraphTest(unittest.TestCase):
    def test_calls_nest_64_deep(self):
        g = Graph()
        fits, too_deep = (g.PartitionedCall(1, f=calls(g, n, 1)) for n in (64, 65))
        self.assertEqual(g.run(fits), -1)
        self.assertRaisesRegex(Refused, "limit of 64", g.run, too_deep)

    def test_a_function_counts_at_its_deepest_call(self):
        g = Graph()
        inner = calls(g, 40, 1)
        outer = calls(g, 40, 1, lambda f, x: [f.PartitionedCall(x, f=inner)])
        y = g.PartitionedCall(g.PartitionedCall(1, f=inner), f=outer)
        self.assertRaisesRegex(Refused, "limit of 64", g.run, y)

    def test_doubling_is_refused_before_any_node_is_built(self):
        g = Graph()
        y = g.PartitionedCall(1, f=calls(g, 50, 2, lambda f, x: [f.Pack()]))
        self.assertRaisesRegex(Refused, TOO_LARGE, g.run, y)

    def test_a_node_counts_by_its_size(self):
        g = Graph()
        wide = calls(g, 12, 2, lambda f, x: [f.AddN(*[x] * 10_000)])
        self.assertRaisesRegex(Refused, TOO_LARGE, g.run, g.PartitionedCall(1, f=wide))

    def test_loops_within_the_tests_of_loops(self):
        def nest(g, x, depth, body_reads_test):
            def test(i):
                inner.append(nest(g, i, depth - 1, body_reads_test))
                return g.Less(inner[0], 0)

            def body(i):
                return [g.AddV2(i, inner[0] if body_reads_test else i)]

            inner = []
            return g.v1_while(f"loop{depth}", test, body, [x])[0] if depth else x

        for body_reads_test, words in [(False, TOO_LARGE), (True, "too many loops")]:
            g = Graph()
            y = nest(g, g.input("x", i32), 40, body_reads_test)
            self.assertRaisesRegex(Refused, words, g.run, y)

    def test_branches_count_the_arrays_around_them(self):
        g = Graph()
        stacks = ["^" + g.StackV2(-1, elem_type=f32) for _ in range(3000)]
        branches = [g.function(lambda f: [])] * 3000
        y = g.Case(g.Identity(g.input("i", i32), *stacks), branches=branches)
        self.assertRaisesRegex(
            Refused, r"limit of \d{6,7} steps", g.run, g.Neg(1, "^" + y)
        )

    def test_few_nodes_that_each_make_many_values(self):
        g = Graph()
        unpack = calls(g, 10, 2, lambda f, x: [f.Unpack(x, num=2**12)])
        y = g.PartitionedCall(g.input("x", dims=None), f=unpack)
        self.assertRaisesRegex(Refused, r"limit of 25\d{4} values", g.run, y)

    def test_a_switch_has_at_most_1024_branches(self):
        g = Graph()
        y = g.Neg(g._SwitchN(1, 0, num_outs=2**30))
        self.assertRaisesRegex(Refused, "limit of 1024", g.run, y)

    def test_the_number_of_outputs(self):
        g = Graph()
        y = g.Unpack(g.input("x", dims=None), num=2**16 + 1)
        self.assertRaisesRegex(Refused, "'num' is 65537.* 1 to 65536", g.run, y)

    def test_large_repeats_are_left_to_the_run(self):
        g = Graph()
        small, large = repeated(g, [2, 2], 5, 6), repeated(g, [2, 2**22], 5, 6)
        corner = g.StridedSlice(large, [0, 0], [2, 2], [1, 1])
        assert_array_equal(g.run([small, corner]), [[[5, 6], [6, 6]]] * 2)
        assert_array_equal(g.run(repeated(g, [3])), [0, 0, 0])
        huge = g.Cumsum(repeated(g, [2**40], 1), 0)
        self.assertRaises(Stopped, g.run, huge, "--max-memory=1MiB")

    def test_rank_and_element_count(self):
        g = Graph()
        self.assertRaisesRegex(Refused, "rank 9", g.run, repeated(g, [1] * 9))
        self.assertRaisesRegex(Refused, "too large", g.run, repeated(g, [2**40] * 2))


class VariablesTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def save(self, first_value, count=1, restore=None):
        g = Graph()
        variables = [g.VariableV2(dtype=i32, shape=Dims([2, 2])) for _ in range(count)]
        assigned = ["^" + g.Assign(v, first_value(g)) for v in variables]
        signature = ({}, {"out": g.AddN(*variables)})
        target = restore(g) if restore else g.NoOp(*assigned)
        save(self.folder, meta_graph(g, {"s": signature}, restore=target))

    def save_restored(self, change=lambda entry: None, count=1):
        """Variables that all read one matrix, whose entry `change` may alter."""

        def write_table(entries):
            entry = pb.BundleEntry.FromString(entries[b"w"])
            change(entry)
            return sorted_table(entries | {b"w": entry.SerializeToString()})

        self.save(lambda g: g.RestoreV2(["prefix"], ["w"], [""]), count)
        with mock.patch.object(saved_models, "sorted_table", write_table):
            write_checkpoint(self.folder / "variables", {"w": np.eye(2, dtype=i32)}, 1)

    def assert_refused(self, words):
        self.assertRaisesRegex(Refused, words, run, self.folder)

    def test_nothing_is_allocated_for_what_slices_do_not_cover(self):
        self.save_restored(lambda entry: setattr(entry.shape.dim[0], "size", 2**46))
        self.assert_refused("do not cover it")

    def test_slices_that_overlap_leave_no_hole(self):
        self.save_restored(lambda entry: entry.slices[1].CopyFrom(entry.slices[0]))
        self.assert_refused("overlap")

    def test_the_number_of_slices(self):
        self.save_restored(
            lambda entry: entry.slices.extend([pb.BundleEntry.Slice()] * 10_000)
        )
        self.assert_refused("limit of 10000")

    def test_variables_may_not_multiply_their_shard(self):
        self.save_restored(count=100)
        self.assert_refused("more than 64 times its size")

    def test_the_unpacked_size_of_the_index(self):
        self.save_restored()
        index = self.folder / "variables" / "variables.index"
        key = bytes(2**16)

        def share_the_key(*numbers):
            if numbers == (0, len(key), 0):
                return varints(*numbers) + key + varints(len(key), 0, 0) * 3000
            return varints(*numbers)

        for name, stand_in, entries in [
            ("snappy", lambda block: varints(2**31), {b"": b""}),
            ("varints", share_the_key, {key: b""}),
        ]:
            with mock.patch.object(saved_models, name, stand_in):
                index.write_bytes(sorted_table(entries))
            self.assert_refused("limit of 128 MiB")

    def test_a_first_value_that_is_not_stored_in_full(self):
        self.save(lambda g: repeated(g, [2, 2], 3), count=2)
        assert_array_equal(run(self.folder)["out"], [[6, 6], [6, 6]])
        self.save(lambda g: repeated(g, [2**30], 3))
        self.assert_refused("limit of 256 MiB")

    def test_a_restore_op_that_doubles(self):
        def restore(g):
            wide = calls(g, 50, 2, lambda f, x: [f.Neg(x, note="?" * 10_000)])
            return g.PartitionedCall(1, f=wide)

        self.save(lambda g: 0, restore=restore)
        self.assert_refused(TOO_LARGE)


if __name__ == "__main__":
    unittest.main()
