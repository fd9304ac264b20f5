"""Files, signatures, checkpoints, variables and refusals."""

import contextlib
import random
import shutil
import tempfile
import unittest
from pathlib import Path

import numpy as np
from graphs import Dims, Failed, Graph, Refused, Stopped, f32, i32, run
from numpy.testing import assert_array_equal
from saved_models import meta_graph, save, write_checkpoint

WEIGHTS = np.arange(10, dtype=f32).reshape(5, 2)


def scaler(factor):
    g = Graph()
    y = g.Mul(g.input("x"), factor)
    return g, ({"in": "x:0"}, {"out": y + ":0"})


class LoadingTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def scale(self, *flags):
        return run(self.folder, *flags, **{"in": f32(1)})["out"]

    def save_affine(self, **checkpoint):
        """A model as TF 2 writes it, which restores its variables in a function."""
        g = Graph()
        w = g.VarHandleOp(dtype=f32, shape=Dims([5, 2]), shared_name="w")
        b = g.VarHandleOp(dtype=f32, shape=Dims(), shared_name="b")

        def restore(f, prefix, w, b):
            saved = f.RestoreV2(prefix, ["key/b", "key/w"], [""])
            return [
                "^" + f.AssignVariableOp(v, f.Identity(f"{saved}:tensors:{i}"))
                for i, v in enumerate([b, w])
            ]

        def serve(f, x, w, b):
            return [f.AddV2(f.Mul(x, f.ReadVariableOp(w)), f.ReadVariableOp(b))]

        y = g.StatefulPartitionedCall(g.input("x"), w, b, f=g.function(serve))
        target = g.StatefulPartitionedCall(
            g.input("prefix", object), w, b, f=g.function(restore)
        )
        save(
            self.folder,
            meta_graph(g, {"only": ({"in": "x:0"}, {"out": y})}, restore=target + ":0"),
        )
        write_checkpoint(
            self.folder / "variables", {"key/w": WEIGHTS, "key/b": f32(3)}, **checkpoint
        )

    def test_variables_come_from_shards(self):
        self.save_affine()
        assert_array_equal(self.scale(), WEIGHTS + 3)

    def test_a_variable_may_be_saved_in_slices(self):
        self.save_affine(rows_per_slice=2)
        assert_array_equal(self.scale(), WEIGHTS + 3)

    def test_checksums_are_verified(self):
        self.save_affine()
        for name in ("variables.index", "variables.data-00000-of-00002"):
            path = self.folder / "variables" / name
            intact = path.read_bytes()
            path.write_bytes(intact[:4] + b"?" + intact[5:])
            self.assertRaisesRegex(Refused, f"{name}.*checksum", self.scale)
            path.write_bytes(intact[:-1])
            self.assertRaisesRegex(Refused, f"{name}.*truncated", self.scale)
            path.write_bytes(intact)

    def test_files_that_a_copy_left_behind(self):
        self.save_affine()
        variables = self.folder / "variables"
        for path in [self.folder / "saved_model.pb", *sorted(variables.iterdir())]:
            intact = path.read_bytes()
            for contents, words in [
                (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
                (intact[:-2], "truncated.*download it again"),
                (b"", "(empty|truncated).*download it again"),
            ]:
                path.write_bytes(contents)
                self.assertRaisesRegex(Refused, f"{path.name}.*{words}", self.scale)
            path.write_bytes(intact)
        path.unlink()
        self.assertRaisesRegex(
            Refused, "index is missing.*variables folder", self.scale
        )
        path.write_bytes(intact)
        (variables / "variables.data-00001-of-00002").unlink()
        self.assertRaisesRegex(
            Refused, "00002 is missing.*variables folder", self.scale
        )
        shutil.rmtree(variables)
        self.assertRaisesRegex(Refused, "is missing.*variables folder", self.scale)

    def test_a_graph_that_was_not_frozen(self):
        g = Graph()
        y = g.ReadVariableOp(g.VarHandleOp(dtype=f32, shape=Dims()))
        self.assertRaisesRegex(Refused, "not frozen.*export a SavedModel", g.run, y)

    def test_control_edges_order_a_reference_variable(self):
        g = Graph()
        v = g.VariableV2(dtype=f32, shape=Dims([2, 2]))
        restore = g.Assign(
            v, g.RestoreV2(g.input("prefix", object), ["w"], ["5 2 1,2:-"])
        )
        before = g.Snapshot(v)
        after = g.Identity(v, "^" + g.AssignAdd(v, g.Mul(before, g.input("x"))))
        save(
            self.folder,
            meta_graph(
                g,
                {"s": ({"in": "x"}, {"after": after, "before": before})},
                restore=restore,
            ),
        )
        write_checkpoint(self.folder / "variables", {"w": WEIGHTS}, rows_per_slice=2)
        outputs = run(self.folder, **{"in": f32(2)})
        assert_array_equal(outputs["before"], WEIGHTS[1:3])
        assert_array_equal(outputs["after"], WEIGHTS[1:3] * 3)

    def test_a_loop_assigns_a_variable_that_the_init_op_sets(self):
        g = Graph()
        v = g.VarHandleOp(dtype=f32, shape=Dims())

        def body(f, i, v):
            doubled = f.AssignVariableOp(v, f.AddV2(f.Mul(f.ReadVariableOp(v), 2.0), i))
            return [f.Sub(i, 1.0), v, "^" + doubled]

        loop = g.While(
            g.input("x"), v, cond=g.function(lambda f, i, v: [i]), body=g.function(body)
        )
        signatures = {
            "serving_default": ({"in": "x"}, {"out": g.ReadVariableOp(v, "^" + loop)}),
            "__saved_model_init_op": ({}, {"op": g.AssignVariableOp(v, 1.0)}),
        }
        save(self.folder, meta_graph(g, signatures))
        self.assertEqual(run(self.folder, **{"in": f32(3)})["out"], 25)

    def test_tags_and_signatures(self):
        (train, first), (serve, second) = scaler(2.0), scaler(3.0)
        negated = (second[0], {"out": serve.Neg("x")})
        save(
            self.folder,
            meta_graph(train, {"s": first}, ["train", "gpu"]),
            meta_graph(serve, {"serving_default": second, "negated": negated}),
        )
        self.assertEqual(self.scale(), 3)
        self.assertEqual(self.scale("--signature", "negated"), -1)
        self.assertEqual(self.scale("--tags", "gpu,train"), 2)
        self.assertRaisesRegex(
            Refused, "'negated', 'serving_default'", self.scale, "--signature=other"
        )
        self.assertRaisesRegex(
            Refused, "'train,gpu', 'serve'", self.scale, "--tags=train"
        )

    def test_the_newest_version_is_used(self):
        self.assertRaisesRegex(Refused, "saved_model.pb", self.scale)
        for version in (9, 10):
            g, signature = scaler(float(version))
            save(self.folder / str(version), meta_graph(g, {"s": signature}))
        (self.folder / "11").mkdir()
        self.assertEqual(self.scale(), 10)

    def test_a_feed_cuts_off_what_comes_before_it(self):
        g = Graph()
        y = g.Neg(g.Mfcc(g.input("wav", object), name="features"))
        assert_array_equal(g.run(y, "--feed=features", features=WEIGHTS), -WEIGHTS)
        self.assertRaisesRegex(Refused, "no node named 'other'", g.run, "other")

    def test_all_that_is_missing_is_listed(self):
        g = Graph()
        x = g.input("x", dims=[1, 1, 1, 1])
        pooled = g.MaxPool(x, ksize=[1, 1, 1, 2], strides=[1] * 4, padding="VALID")
        y = g.AddN(g.Zeta(g.Digamma(x)), pooled, g.StringToNumber(["1"]))
        g.Unreached(x)
        with self.assertRaises(Refused) as refusal:
            g.run(y)
        for words in ("Zeta", "Digamma", "MaxPool with ksize", "type string"):
            self.assertIn(words, str(refusal.exception))
        self.assertNotIn("Unreached", str(refusal.exception))

    def test_unused_results_need_no_support_but_effects_do(self):
        g = Graph()
        call = g.PartitionedCall(
            g.input("x"), f=g.function(lambda f, x: [f.Neg(x), f.Zeta(x)])
        )
        effect = g.PartitionedCall(
            "x", f=g.function(lambda f, x: [x, "^" + f.WriteFile(x)])
        )
        self.assertEqual(g.run(call, x=f32(1)), -1)
        self.assertRaisesRegex(Refused, "Zeta", g.run, call + ":1", x=f32(1))
        self.assertRaisesRegex(Refused, "WriteFile", g.run, effect, x=f32(1))

    def test_a_damaged_graph_never_aborts(self):
        g = Graph()
        x = g.input("x", i32)
        rows = g.TensorListReserve([-1], x, element_dtype=i32)

        def body(i, rows):
            row = g.v1_cond(g.Less(i, 1), i, g.Neg, g.Square)
            return g.AddV2(i, 1), g.TensorListSetItem(rows, i, g.Pack(row, i))

        rows = g.v1_while("loop", lambda i, _: g.Less(i, 3), body, [0, rows])[1]
        y = g.StridedSlice(g.TensorListStack(rows, -1), [1], [0], [1], end_mask=1)
        assert_array_equal(g.run(y, x=i32(3)), [[1, 1], [4, 2]])
        intact, chance = g.proto.SerializeToString(), random.Random(1)
        for _ in range(60):
            g.proto.ParseFromString(intact)
            node, other = chance.sample([n for n in g.proto.node if n.input], 2)
            match chance.randrange(3):
                case 0:
                    node.op = other.op
                case 1:
                    node.input[chance.randrange(len(node.input))] = other.name
                case 2:
                    node.input.pop()
            with contextlib.suppress(Refused, Failed, Stopped):
                g.run(y, "--timeout=100ms", x=i32(3))


if __name__ == "__main__":
    unittest.main()
