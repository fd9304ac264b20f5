"""What ONNX's own node tests leave out."""

import unittest

import harness
import numpy as np
from harness import assert_same, one_node, parse, run
from numpy import float32 as f32
from numpy import int64 as i64


class OpsTest(harness.ModelTest):
    def check_node(self, op, inputs, *expected, **attributes):
        named = {f"x{i}": x for i, x in enumerate(inputs)}
        self.check(one_node(op, named, len(expected), **attributes), named, *expected)

    def test_einsum(self):
        for equation, *shapes in [
            ("ij,jk,kl->li", (2, 3), (3, 4), (4, 5)),
            ("abc,cde->abde", (2, 3, 4), (4, 5, 6)),
            ("aecd,abcd->acbe", (2, 3, 4, 5), (2, 6, 4, 5)),
            ("abcd,dce->abe", (2, 3, 4, 5), (5, 4, 6)),
            ("...i,ij->...j", (2, 3, 4), (4, 5)),
            ("i...j,j...->...i", (2, 3, 1, 4), (4, 5)),
            ("a...b->b...a", (2, 3, 4, 5)),
            ("iji,j", (3, 2, 3), (2,)),
            ("ijij->ji", (2, 3, 2, 3)),
            ("iii->i", (3, 3, 3)),
            ("bA,c", (2, 3), (4,)),
            (",i->i", (), (3,)),
            ("ij,ij->ij", (2, 3), (1, 3)),
            ("ij,jk->ik", (2, 0), (0, 3)),
        ]:
            with self.subTest(equation):
                inputs = [self.floats(*shape) for shape in shapes]
                self.check_node(
                    "Einsum", inputs, np.einsum(equation, *inputs), equation=equation
                )

    def test_malformed_einsum_is_refused(self):
        for equation in ["ij->k", "ij->ii", "ij,jk", "i2", "...i...", "i->j->k"]:
            with (
                self.subTest(equation),
                self.assertRaisesRegex(harness.Refused, "not valid"),
            ):
                self.check_node("Einsum", [self.floats(2, 2)], None, equation=equation)

    def test_old_opsets_have_attributes_for_inputs(self):
        x = self.floats(2, 3, 4)
        self.check_node("Slice", [x], x[:, 1:], opset=9, starts=[1], ends=[9], axes=[1])
        self.check_node("Clip", [x], x.clip(None, 0.5), opset=9, max=0.5)
        self.check_node("Split", [x], x[:, :1], x[:, 1:], opset=9, axis=1, split=[1, 2])
        self.check_node(
            "Pad",
            [x[0, 0]],
            np.pad(x[0, 0], (1, 2), constant_values=3),
            opset=9,
            pads=[1, 2],
            value=3.0,
        )
        self.check_node(
            "TopK",
            [x],
            x.max(-1, keepdims=True),
            x.argmax(-1, keepdims=True),
            opset=9,
            k=1,
        )
        self.check_node(
            "Softmax", [x], np.exp(x) / np.exp(x).sum((1, 2), keepdims=True), opset=11
        )

    def test_empty_axes_of_unknown_length_mean_all(self):
        x = self.floats(2, 3)
        self.check_node("ReduceSum", [x, i64([])], x.sum(), keepdims=0)

    def test_log_sum_exp_does_not_overflow(self):
        x = f32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0]])
        self.check_node(
            "ReduceLogSumExp",
            [x, i64([1])],
            f32([1000 + np.log(2), -np.inf, np.inf]),
            keepdims=0,
        )

    def test_halves_are_summed_in_f32(self):
        self.check_node(
            "ReduceSum", [np.ones(5000, np.float16)], np.float16(5000), keepdims=0
        )

    def test_soft_cap_does_not_uncover_masked_keys(self):
        q, k, v = (
            self.floats(1, 1, 2, 4),
            self.floats(1, 1, 3, 4),
            self.floats(1, 1, 3, 4),
        )
        mask = np.array([False, True, False])
        self.check_node(
            "Attention", [q, k, v, mask], v[:, :, [1, 1]], opset=23, softcap=0.5
        )

    def test_attention_shows_each_stage_of_its_scores(self):
        q, k, mask = self.floats(1, 1, 2, 4), self.floats(1, 1, 3, 4), self.floats(2, 3)
        scores = q @ k.swapaxes(2, 3) / 2
        capped = np.tanh(scores * 2) / 2
        weights = np.exp(capped + mask) / np.exp(capped + mask).sum(-1, keepdims=True)
        for mode, stage in enumerate([scores, capped, capped + mask, weights]):
            expected = weights @ k, k, k, stage
            self.check_node(
                "Attention",
                [q, k, k, mask],
                *expected,
                opset=23,
                softcap=0.5,
                qk_matmul_output_mode=mode,
            )

    def test_quantized_product_with_a_zero_point_for_each_row_and_column(self):
        a, a0, b, b0 = (
            self.random.integers(0, 256, shape, np.uint8)
            for shape in [(3, 3), 3, (3, 3), 3]
        )
        expected = (a.astype(np.int32) - a0[:, None]) @ (b.astype(np.int32) - b0)
        self.check_node("MatMulInteger", [a, b, a0, b0], expected)


class RandomTest(unittest.TestCase):
    def draw(self, op, inputs=None, **attributes):
        return run(one_node(op, inputs or {}, **attributes), inputs, "--seed", "0")[0]

    def test_distributions(self):
        count = 100_001
        uniform = self.draw("RandomUniform", shape=[count], low=2.0, high=4.0)
        np.testing.assert_allclose(
            np.histogram(uniform, 10, (2, 4))[0] / count, 0.1, atol=0.005
        )
        normal = self.draw(
            "RandomNormalLike", {"x": np.zeros(count)}, mean=1.0, scale=2.0
        )
        self.assertEqual(normal.dtype, np.float64)
        np.testing.assert_allclose(
            np.quantile(normal, [0.1587, 0.5, 0.9772]), [-1, 1, 5], atol=0.06
        )
        self.assertLess(abs(np.corrcoef(normal[1:], normal[:-1])[0, 1]), 0.02)
        self.assertAlmostEqual(
            self.draw("Bernoulli", {"p": np.full(count, 0.2, f32)}).mean(),
            0.2,
            delta=0.01,
        )
        logits = f32([[0, -np.inf, np.log(3)]])
        classes = self.draw("Multinomial", {"x": logits}, sample_size=count)
        np.testing.assert_allclose(
            np.bincount(classes[0]) / count, [0.25, 0, 0.75], atol=0.01
        )
        kept = self.draw(
            "Dropout",
            {"x": np.ones(count, f32), "ratio": f32(0.75), "training": np.bool_(True)},
        )
        self.assertEqual(set(kept), {0, 4})
        self.assertAlmostEqual(kept.mean(), 1, delta=0.03)

    def test_uniform_draws_stay_below_their_bound(self):
        for dtype, low, high in [(10, 0.0, 1.0), (10, -3.0, -2.0), (1, 1e7, 1e7 + 2)]:
            drawn = self.draw(
                "RandomUniform", shape=[50_000], dtype=dtype, low=low, high=high
            )
            top = np.nextafter(drawn.dtype.type(high), drawn.dtype.type(low))
            self.assertEqual(drawn.max(), top)

    def test_only_a_node_without_a_seed_differs_from_process_to_process(self):
        for attributes, is_same in [({}, False), ({"seed": 0.0}, True)]:
            model = one_node("RandomNormal", {}, shape=[4], **attributes)
            self.assertEqual(np.array_equal(run(model), run(model)), is_same)

    def test_generator_is_philox(self):
        # Its published output for a key and a counter of zero is 6627e8d5 e169c58d bc57ac4c 9b00dbd8.
        drawn = self.draw("RandomUniform", shape=[2], seed=0.0, dtype=11)
        self.assertEqual(
            list(drawn * 2**53), [0xE169C58D6627E8D5 >> 11, 0x9B00DBD8BC57AC4C >> 11]
        )

    def test_draws_differ_by_node_and_iteration_but_not_by_schedule(self):
        model = parse("""g (int64 n) => (double[N, N, 2] all) {
            all = Loop (n, "") <body = outer (int64 i, bool c) => (bool c, double[N, 2] row) {
              row = Loop (n, "") <body = inner (int64 j, bool d) => (bool d, double[2] pair) {
                a = RandomUniform <shape = [1], dtype = 11> ()  b = RandomUniform <shape = [1], dtype = 11> ()
                pair = Concat <axis = 0> (a, b) }> }> }""")
        serial = run(model, {"n": i64(40)}, "--seed=7", "--threads", "1")
        self.assertEqual(np.unique(serial).size, 40 * 40 * 2)
        assert_same(
            run(
                model,
                {"n": i64(40)},
                "--seed=7",
                "--threads",
                "4",
                "--parallel-iterations",
                "8",
            ),
            serial,
            0,
        )


if __name__ == "__main__":
    unittest.main()
