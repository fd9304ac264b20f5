"""Scanned inputs and carried state, against NumPy loops."""

import tempfile
import unittest
from pathlib import Path

import graphs
import models
import numpy as np

import mlrt

RECURRENT = """
  g (float[N,3] x, float[N,1] gate, float[3] bias, float[N,3] h, int64 steps)
    => (float[N,3] y, float[N,3] hn, float[N,1] loudest, int64 next_steps) {
    one = Constant <value_int = 1> ()
    kept = Mul(h, gate)
    moved = Add(x, bias)
    sum = Add(kept, moved)
    hn = Tanh(sum)
    y = Sub(hn, h)
    loudest = ReduceMax(y, axis1)
    next_steps = Add(steps, one) }"""
RECURRENT = models.parse(RECURRENT, axis1=[1])
DRIVEN = {"scan": ["x", "gate"], "carry": {"h": "hn", "steps": "next_steps"}}

SUM = """
  g (float[2] x, float[2] state) => (float[2] y, float[2] new_state) {
    new_state = Add(state, x)
    y = Neg(new_state) }"""
SUMMED = {"scan": "x", "carry": "state=new_state"}


def recur(x, gate, bias, h=None, steps=0):
    h = np.zeros(x.shape[1:], np.float32) if h is None else h
    y = np.empty_like(x)
    for t in range(len(x)):
        before, h = h, np.tanh(h * gate[t] + x[t] + bias)
        y[t] = h - before
    loudest = y.max(2, keepdims=True)
    return {"y": y, "hn": h, "loudest": loudest, "next_steps": np.int64(steps + len(x))}


class ScanTest(models.DriveTest):
    def recording(self, steps, batch=1):
        return {
            "x": self.floats(steps, batch, 3),
            "gate": self.floats(steps, batch, 1),
            "bias": self.floats(3),
        }

    def test_any_steps_and_batch_in_each_form(self):
        for form, model in models.forms(RECURRENT, **DRIVEN).items():
            for steps, batch in [(1, 1), (70, 1), (70, 4), (3, 0)]:
                with self.subTest(form=form, steps=steps, batch=batch):
                    inputs = self.recording(steps, batch)
                    self.assert_close(model.run(inputs), **recur(**inputs))
                    inputs |= {"h": self.floats(batch, 3), "steps": 5}
                    self.assert_close(model.run(inputs), **recur(**inputs))

    def test_no_steps_give_no_rows_and_the_state_as_it_was(self):
        state = self.floats(2)
        for model in models.forms(SUM, **SUMMED).values():
            outputs = model.run({"x": self.floats(0, 2), "state": state})
            self.assert_close(outputs, y=self.floats(0, 2), new_state=state)
        for model in models.forms(RECURRENT, **DRIVEN).values():
            for batch in (1, 2):
                h = self.floats(batch, 3)
                outputs = model.run(self.recording(0, batch) | {"h": h})
                self.assertEqual(outputs["y"].shape[::2], (0, 3))
                np.testing.assert_array_equal(outputs["hn"], h)

    def test_ports(self):
        model = models.load(SUM, **SUMMED)
        self.assertEqual(
            [p.type for p in model.inputs], ["f32[?,2]", "optional<f32[2]>"]
        )
        self.assertEqual([p.can_stream for p in model.outputs], [True, False])

    def test_scan_alone_is_a_map(self):
        x, state = self.floats(40, 2), self.floats(2)
        for model in models.forms(SUM, scan="x").values():
            outputs = model.run({"x": x, "state": state})
            self.assert_close(outputs, y=-x - state, new_state=x + state)

    def test_cache_starts_empty_and_grows_along_any_axis(self):
        for axis, dims in enumerate(["P,N,3", "N,P,3", "N,3,P"]):
            new = dims.replace("P", "1")
            text = f"""
              g (float[{new}] x, float[{dims}] cache) => (float y, float[?,?,?] new_cache) {{
                copy = Concat <axis = 0> (cache)
                new_cache = Concat <axis = {axis}> (copy, x)
                y = ReduceSum <keepdims = 0> (new_cache) }}"""
            for form, model in models.forms(text, scan="x", carry="auto").items():
                for batch in (1, 2):
                    shape = [{"N": batch}.get(d) or int(d) for d in new.split(",")]
                    x = self.floats(20, *shape)
                    inputs = {"x": x}
                    if batch > 1:
                        inputs["cache"] = np.delete(x[0], 0, axis)
                    with self.subTest(form=form, axis=axis, batch=batch):
                        self.assert_close(
                            model.run(inputs),
                            y=x.sum((1, 2, 3)).cumsum(),
                            new_cache=np.concatenate(x, axis),
                        )

    def test_state_may_grow_and_shrink(self):
        text = """
          g (float x, float[K] state) => (float y, float[L] new_state) {
            longer = Concat <axis = 0> (state, ones)
            moved = Add(longer, x)
            is_small = Less(moved, limit)
            new_state = Compress(moved, is_small)
            y = ReduceSum <keepdims = 0> (new_state) }"""
        step = models.parse(text, ones=np.float32([1, 0.5]), limit=np.float32(1.5))
        x, state, sums = self.floats(30), np.float32([]), []
        for sample in x:
            state = np.append(state, np.float32([1, 0.5])) + sample
            state = state[state < 1.5]
            sums.append(state.sum())
        for model in models.forms(step, **SUMMED).values():
            self.assert_close(model.run({"x": x}), y=np.array(sums), new_state=state)

    def test_rolling_window(self):
        text = """
          g (float[1,1,1] x, float[1,1,2] cache) => (float[1,1,1] y, float[1,1,2] new_cache) {
            window = Concat <axis = 2> (cache, x)
            y = Conv(window, taps)
            new_cache = Slice(window, one, three, two) }"""
        taps = self.floats(1, 1, 3)
        step = models.parse(text, taps=taps, one=[1], two=[2], three=[3])
        x = self.floats(90, 1, 1, 1)
        y = np.correlate(np.pad(x.ravel(), (2, 0)), taps.ravel()).reshape(x.shape)
        for model in models.forms(step, scan="x", carry="auto").values():
            session = model.session()
            for begin, end in [(0, 1), (1, 2), (2, 2), (2, 90)]:
                last = np.pad(x.ravel(), (2, 0))[end : end + 2].reshape(1, 1, 2)
                outputs = session.run({"x": x[begin:end]})
                self.assert_close(outputs, y=y[begin:end], new_cache=last)

    def test_state_that_is_left_out_is_zeros_with_open_dimensions_1(self):
        for declared, shape in [("[2,N,M]", (2, 1, 1)), ("", ()), ("[]", ())]:
            text = f"g (int32{declared} a) => (int32{declared} b) {{ b = Neg(a) }}"
            outputs = models.load(text, carry="a=b").run()
            self.assert_close(outputs, b=np.zeros(shape, np.int32))

    def test_states_may_swap_or_share_an_output(self):
        text = """
          g (float x, float a, float b) => (float sum, float old) {
            both = Add(a, b)
            sum = Add(both, x)
            old = Identity(a) }"""
        x = np.float32([1, 0, 0, 0, 0, 0])
        for model in models.forms(text, scan="x", carry=["a=sum", "b=old"]).values():
            self.assertEqual(model.run({"x": x}), {"sum": 8, "old": 5})
        for model in models.forms(text, scan="x", carry=["a=sum", "b=sum"]).values():
            self.assertEqual(model.run({"x": x})["sum"], 32)
            session = model.session()
            session.run({"x": x[:0], "a": 1, "b": 2})
            self.assertEqual(session.variables, {"a": 1, "b": 2})

    def test_live_steps_and_pieces_equal_one_scan(self):
        inputs = self.recording(9, 2)
        whole = recur(**inputs)
        for model in models.forms(RECURRENT, carry=DRIVEN["carry"]).values():
            session = model.session()
            for t in range(9):
                step = inputs | {"x": inputs["x"][t], "gate": inputs["gate"][t]}
                outputs = session.run(step)
                np.testing.assert_allclose(outputs["y"], whole["y"][t], atol=1e-5)
            self.assert_close(session.variables, h=whole["hn"], steps=np.int64(9))
            self.assertEqual(model.run(step)["next_steps"], 1)
        for model in models.forms(RECURRENT, **DRIVEN).values():
            session = model.session()
            for piece in (slice(4), slice(4, 4), slice(4, 9)):
                part = {name: inputs[name][piece] for name in ("x", "gate")}
                session.run(inputs | part)
            self.assert_close(session.variables, h=whole["hn"], steps=np.int64(9))

    def test_failed_run_changes_nothing(self):
        text = """
          g (int64 i, int64[P] cache) => (int64[Q] new_cache) {
            row = Gather(table, i)
            new_cache = Concat <axis = 0> (cache, row) }"""
        step = models.parse(text, table=[[10], [11], [12]])
        for model in models.forms(step, scan="i", carry="auto").values():
            session = model.session()
            session.run({"i": [0, 1]})
            with self.refuses("iteration 2"):
                session.run({"i": [2, 2, 3]})
            with self.refuses("iteration 0"):
                session.run({"i": [3], "cache": [7]})
            self.assertEqual(
                session.run({"i": [0]})["new_cache"].tolist(), [10, 11, 10]
            )

    def test_session_shares_no_memory_with_the_caller(self):
        text = """
          g (float[4096] x, float[4096] state) => (float[4096] y, float[4096] new_state) {
            y = Identity(state)
            new_state = Identity(x) }"""
        for scan, lead in [((), ()), ("x", (1,))]:
            for model in models.forms(text, scan=scan, carry="auto").values():
                session = model.session()
                x = np.ones((*lead, 4096), np.float32)
                for output in [x, *session.run({"x": x}).values()]:
                    output[...] = 7
                outputs = session.run({"x": x})
                session.run({"x": 0 * x})
                self.assertEqual(set(outputs["y"].flat), {1})
                self.assertEqual(set(outputs["new_state"].flat), {7})
                self.assertEqual(set(model.run({"x": x})["y"].flat), {0})
        state = np.float32([1, 2])
        models.load(SUM, **SUMMED).run({"x": self.floats(5, 2), "state": state})
        self.assertEqual(state.tolist(), [1, 2])

    def test_input_shapes_are_those_of_a_step_or_of_the_whole(self):
        inputs = self.recording(5, 2) | {"h": self.floats(2, 3)}
        for shape, kind in [([2, 3], "f32[?,2,3]"), ([5, 2, None], "f32[5,2,3]")]:
            shapes = {"x": shape, "h": [2, 3]}
            for model in models.forms(
                RECURRENT, input_shapes=shapes, **DRIVEN
            ).values():
                self.assertEqual(model.inputs[0].type, kind)
                self.assert_close(model.run(inputs), **recur(**inputs))
                del inputs["h"]
                self.assert_close(model.run(inputs), **recur(**inputs))
                inputs["h"] = self.floats(2, 3)
        with self.refuses("'x'.*does not fit"):
            models.load(RECURRENT, input_shapes={"x": [5, 2, 4]}, **DRIVEN)

    def test_overridable_initializer(self):
        text = """
          g (float[2] x, float[2] state, float[2] gain) => (float[2] y, float[2] new_state) {
            scaled = Mul(x, gain)
            new_state = Add(state, scaled)
            y = Neg(new_state) }"""
        step = models.parse(text, gain=np.float32([2, 2]))
        for scan, x in [("x", [[1, 2]]), ((), [1, 2])]:
            for model in models.forms(step, scan=scan, carry="auto").values():
                session = model.session()
                session.run({"x": x})
                session.run({"x": x, "gain": [10, 10]})
                self.assertEqual(session.run({"x": x})["new_state"].tolist(), [14, 28])

    def test_input_with_an_initializer_is_refused_as_such(self):
        step = models.parse(SUM, state=np.float32([1, 1]))
        for options in (SUMMED, {"scan": "state"}):
            with self.refuses("'state' has an initializer"):
                models.load(step, **options)

    def test_each_step_draws_anew(self):
        text = """
          g (float[N] x) => (float[N] y) { y = RandomUniformLike(x) }"""
        for batch in (1, 3):
            inputs = {"x": self.floats(50, batch)}
            runs = [
                model.run(inputs, seed=3)["y"]
                for model in models.forms(text, scan="x").values()
            ]
            self.assertEqual(len(np.unique(runs[0])), 50 * batch)
            for other in runs[1:]:
                np.testing.assert_array_equal(other, runs[0])
        session = models.load(text, carry="x=y").session()
        self.assertNotEqual(session.run()["y"], session.run()["y"])

    def test_loop_within_a_step_draws_anew_and_is_one_row(self):
        text = """
          g (int64 n) => (float[?] draws) {
            draws = Loop(n, "") <body = body (int64 i, bool go) => (bool on, float y) {
              on = Identity(go)
              x = Cast <to = 1> (i)
              y = RandomUniformLike(x) }> }"""
        for model in models.forms(text, scan="n").values():
            rows = [step["draws"] for step in model.stream({"n": [3, 3]}, seed=1)]
            self.assertEqual(np.shape(rows), (2, 3))
            self.assertEqual(len(np.unique(rows)), 6)
            with self.refuses("cannot stack.*output 'draws'"):
                model.run({"n": [3, 2]})

    def test_stream_that_keeps_nothing_has_flat_memory(self):
        text = "g (float[1] x) => (float[256] y) { y = Add(x, ramp) }"
        step = models.parse(text, ramp=self.floats(256))
        for model in models.forms(step, scan="x").values():
            stats = mlrt.RunStats()
            inputs = {"x": self.floats(2000, 1)}
            steps = model.stream(inputs, keep=False, stats=stats, parallel_iterations=2)
            self.assertEqual(sum(1 for _ in steps), 2000)
            self.assertLess(stats.peak_memory, 800_000)

    def test_streams_in_each_form(self):
        for model in models.forms(RECURRENT, **DRIVEN).values():
            for batch in (1, 2):
                inputs = self.recording(70, batch)
                whole = recur(**inputs)
                with model.stream(inputs, "y", keep=False) as steps:
                    y = np.array([step["y"] for step in steps])
                self.assertIsNone(steps.result["y"])
                self.assert_close(steps.result | {"y": y}, **whole)

    def test_tensorflow(self):
        g = graphs.Graph()
        total = g.AddV2(g.input("x", dims=[2]), g.input("state", dims=[2]), name="sum")
        g.Identity(total, name="new_state")
        g.Neg(total, name="y")
        x = self.floats(6, 2)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "step.pb")
            path.write_bytes(g.proto.SerializeToString())
            for carry in ("auto", "state=new_state"):
                outputs = mlrt.load(path, scan="x", carry=carry).run({"x": x})
                self.assert_close(outputs, y=-x.cumsum(0), new_state=x.sum(0))

    def test_scanned_inputs_of_unequal_length(self):
        for model in models.forms(RECURRENT, **DRIVEN).values():
            for steps, missing in [(3, 3), (8, 5), (0, 0)]:
                inputs = self.recording(5) | {"gate": self.floats(steps, 1, 1)}
                with self.refuses(
                    f"{steps} steps and 'x' has 5.*step {missing}.*'gate'"
                ):
                    model.run(inputs)

    def test_state_that_outgrows_its_input_fails_the_run(self):
        text = """
          g (float[N] x, float[2] state) => (float[M] new_state) {
            new_state = Concat <axis = 0> (state, x) }"""
        for scan, x in [("x", [[1]]), ((), [1])]:
            for model in models.forms(text, scan=scan, carry="auto").values():
                with self.refuses("state=new_state"):
                    model.run({"x": x})

    def test_mistakes_are_refused_at_load(self):
        for options, message in [
            ({"scan": "z"}, r"scan: there is no input 'z'.* has 'x' \(f32\[\?,3\]\)"),
            ({"carry": "z=hn"}, "carry: there is no input 'z'.* has 'x'"),
            ({"carry": "h=z"}, "carry: there is no output 'z'.* has 'y'"),
            ({"carry": "h"}, "expected INPUT=OUTPUT or auto, found 'h'"),
            (
                {"carry": "h=loudest"},
                "'loudest'.* cannot feed input 'h'.*'y'.* or 'hn'",
            ),
            ({"carry": "h=next_steps"}, "cannot feed input 'h'"),
            ({"carry": "bias=y"}, "no output would fit"),
            ({"carry": ["h=hn", "h=y"]}, "'h' is scanned or carried already"),
            ({"carry": "h=hn", "scan": "h"}, "'h' is scanned or carried already"),
        ]:
            with self.subTest(message), self.refuses(message):
                models.load(RECURRENT, **options)
        text = "g (float x) => (seq(float) s) { s = SequenceConstruct(x) }"
        with self.refuses("output 's'.* cannot be stacked"):
            models.load(text, scan="x")
        text = "g (seq(float) s) => (int64 n) { n = SequenceLength(s) }"
        with self.refuses("input 's'.* cannot gain an axis"):
            models.load(text, scan="s")
        text = "g (float[65536,65536] a) => (float[65536,65536] b) { b = Neg(a) }"
        with self.refuses("input 'a'.*limit of 1 GiB"):
            models.load(text, carry="a=b")

    def test_compiled_file_takes_only_its_own_options_again(self):
        compiled = models.load(SUM, **SUMMED)
        outputs = models.load(compiled, **SUMMED).run({"x": [[1, 2], [3, 4]]})
        self.assertEqual(outputs["new_state"].tolist(), [4, 6])
        with self.refuses("compiled with --scan x --carry state=new_state"):
            models.load(compiled, scan="x")


if __name__ == "__main__":
    unittest.main()
