"""The edges at which TensorFlow's ops differ from the ops that they are lowered to."""

import math
import unittest

import numpy as np
import tensorflow_pb2 as pb
from graphs import TYPES, Dims, Failed, Graph, f32, i32, i64
from numpy.testing import assert_allclose, assert_array_equal

ROWS = np.arange(1, 7, dtype=f32).reshape(3, 2)
NAN = math.nan


def ones(*shape):
    return np.ones(shape, f32)


def run_op(op, *inputs, output=0, **attributes):
    """Each array is fed with an unknown rank, and the other inputs are constants."""
    g = Graph()
    fed = {f"x{i}": x for i, x in enumerate(inputs) if hasattr(x, "dtype")}
    names = [
        g.input(f"x{i}", x.dtype.type, None) if f"x{i}" in fed else x
        for i, x in enumerate(inputs)
    ]
    return g.run(f"{getattr(g, op)(*names, **attributes)}:{output}", **fed)


class ValuesTest(unittest.TestCase):
    def test_erfc_keeps_its_tail(self):
        x = f32([-2, 3, 5, 8])
        assert_allclose(run_op("Erfc", x), [math.erfc(v) for v in x], rtol=1e-5)

    def test_nan_is_neither_the_greatest_nor_the_least(self):
        x = f32([[NAN, 2, 9, -1], [NAN] * 4, [4, 8, NAN, 8]])
        assert_array_equal(run_op("ArgMax", x, 1), [2, 0, 1])
        assert_array_equal(run_op("ArgMin", x, 0), [2, 0, 0, 0])
        long = np.concatenate([[NAN], np.zeros(40_000), [1, NAN]]).astype(f32)
        self.assertEqual(run_op("ArgMax", long, 0), 40_001)
        pooled = run_op("MaxPool", x[None, :, :, None], ksize=[1, 3, 4, 1])
        self.assertEqual(pooled.item(), 9)

    def test_reshape_works_out_a_size_beside_a_zero(self):
        self.assertEqual(run_op("Reshape", ones(0, 4, 5), i32([0, -1])).shape, (0, 20))
        self.assertEqual(run_op("Reshape", ones(4, 0), [-1, 2, 0]).shape, (2, 2, 0))

    def test_windows_over_a_short_input_are_none(self):
        x = ones(1, 2, 5, 1)
        for y in (
            run_op("Conv2D", x, ones(3, 2, 1, 1)),
            run_op("DepthwiseConv2dNative", x, ones(3, 2, 1, 1)),
            run_op("AvgPool", x, ksize=[1, 3, 2, 1]),
        ):
            self.assertEqual(y.shape, (1, 0, 4, 1))

    def test_no_windows_give_a_gradient_of_zeros(self):
        inputs = [1, 0, 2, 1], ones(1, 1, 1, 1), ones(1, 0, 1, 1)
        y = run_op("Conv2DBackpropInput", *inputs, strides=[1, 3, 3, 1])
        self.assertEqual(y.shape, (1, 0, 2, 1))

    def test_a_convolution_finds_its_groups_as_it_runs(self):
        g = Graph()
        y = g.Conv2D(g.input("x", dims=[-1] * 4), f32([[[[1, 10]]]]))
        assert_array_equal(g.run(y, x=f32([[[[3]]]])), [[[[3, 30]]]])
        assert_array_equal(g.run(y, x=f32([[[[3, 4]]]])), [[[[3, 40]]]])

    def test_shapes_that_do_not_broadcast_may_just_be_unequal(self):
        def equal(a, b):
            return run_op("Equal", a, b, incompatible_shape_error=False).tolist()

        self.assertIs(equal(ones(2), ones(3)), False)
        self.assertEqual(equal(ones(2), ones(1)), [True, True])

    def test_a_bound_or_an_update_that_is_nan_has_no_effect(self):
        assert_array_equal(run_op("ClipByValue", ROWS, f32(NAN), f32(NAN)), ROWS)
        assert_array_equal(run_op("TensorScatterMax", ROWS, [[0, 0]], f32([NAN])), ROWS)

    def test_a_gradient_of_zero_stays_zero(self):
        for op, y in [("SqrtGrad", 0), ("RsqrtGrad", np.inf), ("ReciprocalGrad", NAN)]:
            self.assertEqual(run_op(op, f32(y), f32(0)), 0)

    def test_relu_multiplies_its_gradient(self):
        found = run_op("ReluGrad", f32([np.inf, 2, 3]), f32([-1, -1, 1]))
        assert_array_equal(found, [NAN, 0, 3])

    def test_forms_that_our_ops_do_not_take(self):
        g = Graph()
        shorts = g.Cast([[300]], DstT=np.int16)
        one_way = g.Merge(g._SwitchN(7, 0, num_outs=1))
        partial = g.TensorListReserve([2, -1], 1, element_dtype=f32)
        found = g.run(
            [
                g.MatMul(shorts, shorts),
                one_way,
                g.Size(g.LRN(ones(1, 1, 1, 0))),
                g.Rank(g.Squeeze(ones(1, 1), squeeze_dims=[1, -1])),
                g.Size(g.TensorListStack(partial, [-1, 3])),
            ]
        )
        self.assertEqual(found, [300 * 300 % 2**16, 7, 0, 1, 6])

    def test_no_rank_is_needed(self):
        picks = i32([[1, 1], [0, 1], [1, 0]])
        assert_array_equal(
            run_op("GatherV2", ROWS, picks, -1, batch_dims=-1),
            np.take_along_axis(ROWS, picks, 1),
        )
        folded = run_op("SpaceToBatchND", ROWS, [2], [[0, 0]])
        assert_array_equal(folded, ROWS.T.reshape(6, 1))

    def test_batch_normalization_gives_its_moments(self):
        inputs = ROWS[None, None], ones(2), ones(2), ones(0), ones(0)
        assert_allclose(run_op("FusedBatchNormV3", *inputs, output=1), ROWS.mean(0))
        variance = run_op("FusedBatchNormV3", *inputs, output=2)
        assert_allclose(variance, ROWS.var(0, ddof=1), rtol=1e-6)


class ErrorsTest(unittest.TestCase):
    def test_what_tensorflow_rejects_fails_the_run(self):
        mirror = {"mode": "REFLECT"}
        for words, op, inputs, attributes in [
            ("do not match", "AddN", [ones(2), ones(1)], {}),
            ("do not match", "TanhGrad", [ones(2), ones(1)], {}),
            ("do not match", "Select", [np.array(True), ones(2), ones(1)], {}),
            ("do not match", "ClipByValue", [ones(2), ones(1), f32(1)], {}),
            ("do not match", "Slice", [ROWS, i32([0]), i32([1, 1])], {}),
            ("length of its axis", "BiasAdd", [ROWS, ones(1)], {}),
            ("rank of at least 2", "BatchMatMulV2", [ROWS, ones(2)], {}),
            ("batch dimensions", "BatchMatMul", [ones(1, 1, 1), ones(2, 1, 1)], {}),
            ("do not fit", "BroadcastTo", [ones(2), i32([1])], {}),
            ("do not broadcast", "BroadcastGradientArgs", [i32([2]), i32([3])], {}),
            ("power is negative", "Pow", [i32(2), i32(-1)], {}),
            ("steps away", "Range", [i32(3), i32(1), i32(1)], {}),
            ("mirrors", "MirrorPad", [ones(2), i32([[2, 0]])], mirror),
            ("twice", "InvertPermutation", [i32([0, 0])], {}),
            ("depth is negative", "OneHot", [i32(0), i32(-1), 1.0, 0.0], {}),
            ("segments is negative", "UnsortedSegmentSum", [ones(0), i32([]), -1], {}),
            ("wider", "MatrixBandPart", [ROWS, i64(4), i64(0)], {}),
            ("past the end", "ReverseSequence", [ROWS, i32([3] * 3)], {"seq_dim": 1}),
            ("rank of at least 2", "StridedSlice", [ones(2), *[[1, 1]] * 3], {}),
            ("the label", "CheckNumerics", [f32(NAN)], {"message": "the label"}),
        ]:
            with self.subTest(op), self.assertRaisesRegex(Failed, words):
                run_op(op, *inputs, **attributes)

    def test_each_size_of_a_reshape_counts(self):
        g = Graph()
        y = g.Reshape(g.input("x", dims=[-1]), g.Pack(3, g.input("n", i32)))
        for n in (4, -1):
            self.assertEqual(g.run(y, x=ones(12), n=i32(n)).shape, (3, 4))
        for n in (3, 0, -4):
            self.assertRaisesRegex(Failed, "reshape", g.run, y, x=ones(12), n=i32(n))

    def test_no_index_of_a_list_counts_from_the_end(self):
        g = Graph()
        at = g.input("at", i32)
        pushed = g.TensorListPushBack(g.TensorListFromTensor(ROWS, [2]), ROWS[0])
        array = g.TensorArrayV3(1, dtype=f32)
        written = g.TensorArrayWriteV3(array, 0, ROWS[0], array + ":1")
        for y in (
            g.TensorListGetItem(pushed, at, [2]),
            g.TensorListGather(pushed, g.Pack(at), [2]),
            g.TensorArrayReadV3(array, at, written),
            g.TensorArrayGatherV3(array, g.Pack(at), written),
        ):
            with self.subTest(y):
                assert_array_equal(g.run(y, at=i32(0)).ravel(), ROWS[0])
                self.assertRaisesRegex(Failed, "index -1", g.run, y, at=i32(-1))

    def test_a_list_keeps_to_its_shape_and_its_size(self):
        g = Graph()
        pair = g.EmptyTensorList([2], g.input("most", i32), element_dtype=f32)
        y = g.TensorListStack(g.TensorListPushBack(pair, g.input("x", dims=[-1])), -1)
        self.assertEqual(g.run(y, x=ones(2), most=i32(1)).shape, (1, 2))
        self.assertRaisesRegex(Failed, "does not fit", g.run, y, x=ones(3), most=i32(1))
        self.assertRaisesRegex(Failed, "maximum size", g.run, y, x=ones(2), most=i32(0))

    def test_a_scatter_stays_within_the_size_of_its_list(self):
        g = Graph()
        made = g.TensorListScatterV2(ROWS, [0, 3, 1], -1, g.input("n", i32))
        y = g.TensorListLength(made)
        self.assertEqual([g.run(y, n=i32(n)) for n in (-1, 5)], [4, 5])
        self.assertRaisesRegex(Failed, "out of range", g.run, y, n=i32(3))

    def test_a_failed_assertion_shows_its_data(self):
        g = Graph()
        x = g.input("x", dims=[-1, 2])
        check = g.function(lambda f, text, x: [x, "^" + f.Assert(False, text, x, 5)])
        y = g.PartitionedCall(g.constant(np.array("too small", object)), x, f=check)
        with self.assertRaises(Failed) as failure:
            g.run(y, x=ROWS)
        self.assertIn("[too small] [1 2 3...] [5]", str(failure.exception))

    def test_a_check_of_numbers_holds_though_nothing_reads_it(self):
        g = Graph()
        check = g.function(lambda f, x: [x, "^" + f.CheckNumerics(x, message="odd")])
        y = g.PartitionedCall(g.input("x"), f=check)
        self.assertEqual(g.run(y, x=f32(1)), 1)
        with self.assertRaises(Failed) as failure:
            g.run(y, x=f32(NAN))
        self.assertIn("odd", str(failure.exception))

    def test_a_check_of_shapes_is_batched(self):
        g = Graph()

        def body(i, out, xs, n):
            x = g.GatherV2(xs, i, 0)
            y = g.TanhGrad(x, g.Exp(x), name="slope")
            return g.AddV2(i, 1), g.TensorListPushBack(out, y)

        out = g.v1_while(
            "map",
            lambda i, out, xs, n: g.Less(i, n),
            body,
            [0, g.EmptyTensorList(-1, -1, element_dtype=f32)],
            [g.input("xs", dims=[-1, -1]), g.input("n", i32)],
        )[1]
        y = g.TensorListStack(out, -1)
        self.assertRegex(g.compile(y), r"pmap.*blocks(?s:.*)batched:.*slope")
        expected = np.exp(ROWS) * (1 - ROWS**2)
        assert_allclose(g.run(y, xs=ROWS, n=i32(3)), expected, rtol=1e-5)


class ArraysTest(unittest.TestCase):
    def setUp(self):
        self.g = Graph()

    def array(self, size, **attributes):
        handle = self.g.TensorArrayV3(size, dtype=f32, **attributes)
        return handle, handle + ":1"

    def test_an_element_is_written_once(self):
        g, (array, flow) = self.g, self.array(2)
        flow = g.TensorArrayWriteV3(array, 0, 1.0, flow)
        flow = g.TensorArrayWriteV3(array, g.input("at", i32), 2.0, flow)
        y = g.TensorArrayGatherV3(array, [0, 1], flow)
        assert_array_equal(g.run(y, at=i32(1)), [1, 2])
        self.assertRaisesRegex(Failed, "already been written", g.run, y, at=i32(0))

    def test_a_map_writes_each_element_once_too(self):
        g, (array, flow) = self.g, self.array(9)
        flow = g.TensorArrayWriteV3(array, 8, 1.0, flow)
        flow = g.v1_while(
            "map",
            lambda i, flow, n, array: g.Less(i, n),
            lambda i, flow, n, array: [
                g.AddV2(i, 1),
                g.TensorArrayWriteV3(array, i, g.Cast(i, DstT=f32), flow),
            ],
            [0, flow],
            [g.input("n", i32), array],
        )[1]
        y = g.TensorArrayReadV3(array, 7, flow)
        self.assertEqual(g.run(y, n=i32(8)), 7)
        self.assertRaisesRegex(Failed, "already been written", g.run, y, n=i32(9))

    def test_a_read_clears_its_element(self):
        g = self.g

        def read_in_a_loop(index, **attributes):
            array, flow = self.array(3, **attributes)
            flow = g.TensorArrayScatterV3(array, [0, 1, 2], ROWS, flow)
            return g.v1_while(
                array,
                lambda i, *_: g.Less(i, 3),
                lambda i, _, *state: [
                    g.AddV2(i, 1),
                    g.AddV2(_, g.TensorArrayReadV3(state[0], index(i), state[1])),
                ],
                [0, [0.0, 0.0]],
                [array, flow],
            )[1]

        def halved(i):
            return g.FloorDiv(i, 2)

        each = read_in_a_loop(g.Identity)
        assert_array_equal(g.run(each), ROWS.sum(0))
        self.assertNotIn("list_is_set", g.compile(each, "--print-after=inline"))
        self.assertRaisesRegex(Failed, "cleared", g.run, read_in_a_loop(halved))
        kept = read_in_a_loop(halved, clear_after_read=False)
        assert_array_equal(g.run(kept), ROWS[[0, 0, 1]].sum(0))

    def test_a_scan_keeps_no_record_of_its_reads(self):
        g, (array, flow) = self.g, self.array(3)
        flow = g.TensorArrayScatterV3(array, [0, 1, 2], ROWS, flow)
        total = g.v1_while(
            "scan",
            lambda i, *_: g.Less(i, 3),
            lambda i, total, array, flow: [
                g.AddV2(i, 1),
                g.AddV2(total, g.TensorArrayReadV3(array, i, flow)),
            ],
            [1, g.TensorArrayReadV3(array, 0, flow)],
            [array, flow],
        )[1]
        assert_array_equal(g.run(total), ROWS.sum(0))
        self.assertNotIn("list_is_set", g.compile(total, "--print-after=inline"))

    def test_an_element_that_was_read_cannot_be_written(self):
        g, (array, flow) = self.g, self.array(2, element_shape=Dims())
        read = g.TensorArrayReadV3(array, 0, flow)
        flow = g.TensorArrayWriteV3(array, g.input("at", i32), read, flow)
        y = g.TensorArraySizeV3(array, flow)
        self.assertEqual(g.run(y, at=i32(1)), 2)
        self.assertRaisesRegex(Failed, "already been read", g.run, y, at=i32(0))

    def test_an_unstack_may_fill_only_a_part(self):
        g = self.g
        array, flow = self.array(g.input("n", i32), identical_element_shapes=True)
        flow = g.TensorArrayScatterV3(array, [0, 1, 2], ROWS, flow)
        y = g.TensorArrayReadV3(array, g.input("at", i32), flow)
        assert_array_equal(g.run(y, n=i32(5), at=i32(2)), ROWS[2])
        assert_array_equal(g.run(y, n=i32(5), at=i32(4)), [0, 0])
        for n, at in [(5, 5), (2, 0)]:
            self.assertRaisesRegex(Failed, "range", g.run, y, n=i32(n), at=i32(at))

    def test_concat_undoes_split(self):
        g, (array, flow) = self.g, self.array(3, clear_after_read=False)
        flow = g.TensorArraySplitV3(array, ROWS, i64([1, 0, 2]), flow)
        joined = g.TensorArrayConcatV3(array, flow)
        last = g.TensorArrayReadV3(array, 2, flow)
        found = g.run([joined, joined + ":1", last])
        for pair in zip(found, [ROWS, i64([1, 0, 2]), ROWS[1:]]):
            assert_array_equal(*pair, strict=True)

    def test_concat_takes_unwritten_elements_for_zeros(self):
        g, (array, flow) = self.g, self.array(2, element_shape=Dims([3, 2]))
        joined = g.TensorArrayConcatV3(
            array, g.TensorArrayWriteV3(array, 1, ROWS, flow)
        )
        assert_array_equal(g.run(joined), np.pad(ROWS, [(3, 0), (0, 0)]))
        some = g.TensorListSetItem(
            g.TensorListReserve(-1, 2, element_dtype=f32), 1, ROWS
        )
        joined = g.TensorListConcatV2(some, [-1, 2], i64([1, 3]))
        assert_array_equal(g.run(joined), np.pad(ROWS, [(1, 0), (0, 0)]))
        assert_array_equal(g.run(joined + ":1"), [1, 3])

    def test_a_sum_of_lists_needs_no_shape_for_what_is_unset(self):
        g = self.g
        unset = g.TensorListReserve(-1, 3, element_dtype=f32)
        total = g.AddN(g.ZerosLike(unset), g.TensorListFromTensor(ROWS, -1))
        assert_array_equal(g.run(g.TensorListStack(total, -1)), ROWS)


class FeedsTest(unittest.TestCase):
    def test_the_reader_of_a_fed_node_gives_its_type(self):
        g = Graph()
        ids = g.LookUpWords(name="ids")
        y = g.GatherV2(ROWS, ids + ":1", 0, Tparams=f32, Tindices=i64)
        assert_array_equal(g.run(y, "--feed=ids:1", **{"ids:1": i64([2])}), ROWS[2:])
        y = g.Reshape(ROWS, ids, T=f32)  # Tshape has its default.
        self.assertEqual(g.run(y, "--feed=ids", ids=i32([6])).shape, (6,))

    def test_otherwise_the_node_itself_does(self):
        g = Graph()
        types = pb.AttrValue(list={"type": [TYPES["float32"], TYPES["int64"]]})
        y = g.Neg(g.IteratorGetNext(name="next", output_types=types) + ":1")
        found = g.run(y, "--feed=next:1", **{"next:1": i64(2**40 + 1)})
        assert_array_equal(found, i64(-(2**40) - 1), strict=True)


if __name__ == "__main__":
    unittest.main()
