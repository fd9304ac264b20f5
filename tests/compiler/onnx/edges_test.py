"""Valid nodes at the edges of their specifications."""

import unittest

import harness
import numpy as np
from numpy import float32 as f32
from numpy import int64 as i64


class EdgesTest(harness.ModelTest):
    def test_empty_auto_pad_is_the_default(self):
        x, how = f32([[[1, 2, 3]]]), {"auto_pad": "", "pads": [1, 0]}
        self.expect("Conv", [x, f32([[[1, 1]]])], f32([[[1, 3, 5]]]), **how)
        self.expect("MaxPool", [x], x, kernel_shape=[2], **how)

    def test_pool_of_a_short_axis_is_empty(self):
        x = self.floats(1, 2, 2)
        for op in ("AveragePool", "LpPool", "MaxPool"):
            self.expect(op, [x], x[..., :0], kernel_shape=[3])

    def test_empty_tensors_stay_empty(self):
        x = self.floats(2, 3, 1, 0)
        self.expect("Hardmax", [x], x)
        self.expect("LRN", [x], x, size=3)

    def test_resize_aligns_corners_of_the_rounded_length(self):
        self.expect(
            "Resize",
            [f32([0, 3, 6]), None, f32([1.5])],
            f32([0, 2, 4, 6]),
            mode="linear",
            coordinate_transformation_mode="align_corners",
        )

    def test_resize_to_the_same_shape_changes_nothing(self):
        x, scales = self.floats(4, 5), f32([1.2, 1.1])
        for mode in ("nearest", "linear"):
            self.expect("Resize", [x, None, scales], x, mode=mode)
            self.expect("Upsample", [x, scales], x, mode=mode, opset=9)

    def test_only_a_scalar_split_of_1_drops_the_axis(self):
        text = """g (float[2,3] x, int64{} sizes) => (float[] y) {{
          parts = SplitToSequence <axis = 1, keepdims = 0> (x, sizes)
          first = Constant <value_int = 0> ()
          y = SequenceAt (parts, first) }}"""
        x = self.floats(2, 3)
        for shape, sizes, first in [
            ("", 1, x[:, 0]),
            ("", 2, x[:, :2]),
            ("[3]", [1, 1, 1], x[:, :1]),
        ]:
            model = harness.parse(text.format(shape))
            self.check(model, {"x": x, "sizes": i64(sizes)}, first)

    def test_clip_without_a_bound_makes_infinity_finite(self):
        x, largest = f32([-np.inf, 1, np.inf]), np.finfo(f32).max
        self.expect("Clip", [x, np.array(0, f32)], f32([0, 1, largest]))

    def test_einsum_broadcasts_a_label_that_is_summed(self):
        a, b = self.floats(2, 1, 4), self.floats(3, 1, 5)
        expected = np.einsum("abc,bcd->ad", a, b)
        self.expect("Einsum", [a, b], expected, equation="abc,bcd->ad")

    def test_batch_normalization_takes_a_vector(self):
        parameters = [f32([value]) for value in (4, 10, 1, 4)]
        self.expect("BatchNormalization", [f32([1, 2]), *parameters], f32([10, 12]))

    def test_zeros_are_quantized_with_a_scale_of_1(self):
        expected = np.uint8([0, 0]), f32(1), np.uint8(0)
        self.expect("DynamicQuantizeLinear", [f32([0, 0])], *expected)


if __name__ == "__main__":
    unittest.main()
