"""Streams that keep nothing, and streams that are closed early."""

import asyncio
import itertools
import unittest

import numpy as np
from programs import SQUARES, assemble

import mlrt

# Each gives n rows of 1 kB, and row i is full of i.
WHILE = """
func @main(%n: i64) -> (rows: i64[?,128]) {
  %empty = list_new %n {dtype = i64}
  %all = while true, %empty (%i, %list: list<i64[128]>) {
    %row = expand %i, [128]
    %longer = list_push %list, %row
    %next = add %i, 1
    %more = less %next, %n
    yield %more, %longer
  }
  %rows = list_stack %all {empty_shape = [128]}
  return %rows
}"""
ASYNC_WHILE = """
func @main(%n: i64) -> (rows: list<i64[128]>) {
  %empty = list_new {dtype = i64}
  %count, %all = async_while @step(true, 0, %empty, %n) {invariant_size = 1}
  %rows = await %all
  return %rows
}
func @step(%more: promise<bool>, %i_in: future<i64>, %i_out: promise<i64>,
           %in: future<list<i64[128]>>, %out: promise<list<i64[128]>>, %n: i64) {
  %i = await %i_in
  %next = add %i, 1
  %go = less %next, %n
  set %more, %go
  set %i_out, %next
  %row = expand %i, [128]
  %list = await %in
  %longer = list_push %list, %row
  set %out, %longer
  return
}"""
PMAP = """
func @main(%n: i64) -> (rows: list<i64[128]>) {
  %empty = list_new {dtype = i64}
  %rows = pmap @item(%n, %empty)
  return %rows
}
func @item(%in: future<list<i64[128]>>, %out: promise<list<i64[128]>>, %counter: i64, %i: i64) {
  %row = expand %i, [128]
  %list = await %in
  %longer = list_push %list, %row
  set %out, %longer
  return
}"""
# The compiler takes the products of many steps at once.
BLOCKED = """
func @main(%xs: f32[?,1,8], %w: f32[8,256]) -> (rows: f32[?,1,256], last: f32[1,256]) {
  %n = dim %xs {axis = 0}
  %go = less 0, %n
  %empty = list_new %n {dtype = f32}
  %zero = cast 0 {to = f32}
  %first = expand %zero, [1, 256]
  %all, %last = while %go, %empty, %first (%i, %list: list<f32[1,256]>, %sum) {
    %x = gather %xs, %i
    %y = matmul %x, %w
    %new = add %sum, %y
    %row = $ROW
    %longer = list_push %list, %row
    %next = add %i, 1
    %more = less %next, %n
    yield %more, %longer, $NEXT
  }
  %rows = list_stack %all {empty_shape = [1, 256]}
  return %rows, %last
}"""


def counting(results, tail, step=""):
    """A loop that collects 0 to 4 in %all."""
    return f"""
      func @main() -> ({results}) {{
        %empty = list_new {{dtype = i64}}
        %all, %seen = while true, %empty, 0 (%i, %list: list<i64[2]>, %before) {{
          %row = expand %i, [2]
          %longer = list_push %list, %row
          %size = {step or "add %i, 1"}
          %more = less %i, 4
          yield %more, %longer, %size
        }}
        {tail}
      }}"""


class KeepNothingTest(unittest.TestCase):
    def check_flat(self, model, inputs, **options):
        """The rows are of 1 kB."""

        def peak(count, keep):
            stats = mlrt.RunStats()
            stream = model.stream(inputs(count), keep=keep, stats=stats, **options)
            firsts = [row["rows"].flat[0] for row in stream]
            self.assertEqual(firsts, list(range(count)))
            self.assertEqual(stream.result["rows"] is None, not keep)
            return stats.peak_memory

        self.assertGreater(peak(1000, True), 1_000_000)
        self.assertLess(peak(2000, False), 800_000)

    def test_memory_is_flat_in_each_form_of_loop(self):
        for text, optimize, window in itertools.product(
            [WHILE, ASYNC_WHILE, PMAP], [False, True], [1, 4]
        ):
            with self.subTest(text=text, optimize=optimize, window=window):
                model = assemble(text, optimize=optimize, threads=2)
                self.check_flat(model, lambda n: {"n": n}, parallel_iterations=window)

    def test_memory_is_flat_in_blocks(self):
        def inputs(count):
            xs = np.zeros([count, 1, 8], np.float32)
            xs[:, 0, 0] = np.arange(count)
            return {"xs": xs, "w": np.ones([8, 256], np.float32)}

        for row, state in [("sub %new, %sum", "%new"), ("abs %y", "%sum")]:
            with self.subTest(row):
                text = BLOCKED.replace("$ROW", row).replace("$NEXT", state)
                self.check_flat(
                    assemble(text, threads=2), inputs, parallel_iterations=2
                )

    def test_endless_loop_fits_a_small_limit(self):
        for text, optimize in itertools.product([WHILE, PMAP], [False, True]):
            model = assemble(text, optimize=optimize, threads=2)
            for n in (2**24, 2**62):
                with model.stream({"n": n}, keep=False, max_memory=2**20) as stream:
                    self.assertEqual(
                        sum(1 for _ in itertools.islice(stream, 1500)), 1500
                    )
                self.assertEqual(stream.result, {"rows": None})

    def test_other_outputs_are_as_in_a_run(self):
        stacked = "%rows = list_stack %all\n"
        both = "rows: i64[?,2], other: i64"
        for text in [
            counting(both, stacked + "return %rows, %seen", "list_size %list"),
            counting(both, stacked + "return %rows, %seen", "list_size %longer"),
            counting(both, stacked + "%n = list_size %all\n return %rows, %n"),
            counting(both, stacked + "%n = reduce_sum %rows\n return %rows, %n"),
            counting(both, stacked + "%n = dim %rows {axis = 0}\n return %rows, %n"),
            counting(
                "rows: i64[?,2], other: i64[?,2]", stacked + "return %rows, %rows"
            ),
            counting(
                "rows: i64[?,2], other: i64[?]",
                stacked + "%flat = list_concat %all\n return %rows, %flat",
            ),
            # These check how many rows there are.
            *(
                counting(
                    "rows: i64[?,?], other: i64",
                    f"""{arrange}
                    %checked = ensure_shape %arranged {{shape = {shape}}}
                    return %checked, %seen""",
                )
                for arrange, shape in [
                    ("%arranged = list_stack %all", [5, 2]),
                    (stacked + "%arranged = transpose %rows", [-1, 5]),
                    (
                        stacked + "%arranged = move_axis %rows {from = 0, to = 1}",
                        [-1, 5],
                    ),
                ]
            ),
        ]:
            for optimize in (False, True):
                with self.subTest(text=text, optimize=optimize):
                    model = assemble(text, optimize=optimize)
                    stream = model.stream(outputs="rows", keep=False)
                    self.assertEqual([row["rows"][0] for row in stream], [*range(5)])
                    self.assertIsNone(stream.result["rows"])
                    np.testing.assert_array_equal(
                        stream.result["other"], model.run()["other"]
                    )

    def test_variable_still_gets_all_rows(self):
        text = "var @log: i64[?,2] = [[9, 9]]\n" + counting(
            "rows: i64[?,2]",
            "%rows = list_stack %all\n assign @log(%rows)\n return %rows",
        )
        session = assemble(text).session()
        self.assertEqual(len(list(session.stream(keep=False))), 5)
        self.assertEqual(session.variables["log"][:, 0].tolist(), [*range(5)])


class CloseEarlyTest(unittest.TestCase):
    def test_result_is_the_rows_that_were_read(self):
        for text, (n, read) in itertools.product(
            [WHILE, ASYNC_WHILE, PMAP], [(1000, 0), (1000, 3), (4, 3), (3, 3)]
        ):
            with assemble(text).stream({"n": n}) as stream:
                for row in itertools.islice(stream, read):
                    row["rows"][...] = -1
            rows = stream.result["rows"]
            self.assertEqual([row[5] for row in rows], list(range(read)))
            if text is WHILE:
                self.assertEqual((rows.shape, rows.dtype), ((read, 128), np.int64))
            else:
                self.assertIsInstance(rows, list)

    def test_rows_of_several_shapes_make_a_list(self):
        text = counting("rows: i64[?]", "%rows = list_concat %all\n return %rows")
        text = text.replace("expand %i, [2]", "range 0, %i, 1").replace("[2]", "[?]")
        with assemble(text).stream() as stream:
            list(itertools.islice(stream, 3))
        self.assertEqual([r.tolist() for r in stream.result["rows"]], [[], [0], [0, 1]])

    def test_only_streamed_outputs_are_there(self):
        async def read_two():
            async with assemble(SQUARES).stream({"n": 99, "bad": -1}) as stream:
                await anext(stream), await anext(stream)
            return {name: rows.tolist() for name, rows in stream.result.items()}

        self.assertEqual(asyncio.run(read_two()), {"squares": [0, 1]})

    def test_stream_that_failed_has_no_result(self):
        with (
            self.assertRaisesRegex(mlrt.InvalidArgumentError, "iteration 2"),
            assemble(SQUARES).stream({"n": 9, "bad": 2}) as stream,
        ):
            list(stream)
        with self.assertRaisesRegex(mlrt.Error, "no result"):
            print(stream.result)


if __name__ == "__main__":
    unittest.main()
