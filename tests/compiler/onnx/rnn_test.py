"""LSTM, GRU and RNN against the equations of their specifications."""

import itertools
import subprocess
import tempfile
import unittest

import harness
import numpy as np
import onnx

STEPS, BATCH, INPUT, HIDDEN = 5, 3, 4, 6
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(
    op, x, h, c, w, r, b, p, f=sigmoid, g=np.tanh, linear_before_reset=0, input_forget=0
):
    """The next h and c of one sample."""
    x_bias, h_bias = np.split(b, 2)
    from_x, from_h = (
        np.split(w @ x + x_bias, GATES[op]),
        np.split(r @ h + h_bias, GATES[op]),
    )
    sums = np.add(from_x, from_h)
    if op == "RNN":
        return g(sums[0]), c
    if op == "GRU":
        update, reset = f(sums[0]), f(sums[1])
        gated = (
            reset * from_h[2]
            if linear_before_reset
            else r[-HIDDEN:] @ (reset * h) + h_bias[-HIDDEN:]
        )
        return (1 - update) * g(from_x[2] + gated) + update * h, c
    p = np.split(p, 3)
    enter = f(sums[0] + p[0] * c)
    c = (1 - enter if input_forget else f(sums[2] + p[2] * c)) * c + enter * g(sums[3])
    return f(sums[1] + p[1] * c) * np.tanh(c), c


class RecurrenceTest(harness.ModelTest):
    def check_op(
        self,
        op,
        direction="forward",
        layout=0,
        lengths=None,
        equations=None,
        **attributes,
    ):
        count, width = 1 + (direction == "bidirectional"), GATES[op] * HIDDEN
        x = self.floats(STEPS, BATCH, INPUT)
        w, r, b = (
            self.floats(count, width, INPUT),
            self.floats(count, width, HIDDEN),
            self.floats(count, 2 * width),
        )
        h0, c0, p = (
            self.floats(count, BATCH, HIDDEN),
            self.floats(count, BATCH, HIDDEN),
            self.floats(count, 3 * HIDDEN),
        )
        y, h, c = (
            np.zeros((STEPS, count, BATCH, HIDDEN), np.float32),
            h0.copy(),
            c0.copy(),
        )
        for d, i in itertools.product(range(count), range(BATCH)):
            times = range(STEPS if lengths is None else lengths[i])
            for t in reversed(times) if d == 1 or direction == "reverse" else times:
                h[d, i], c[d, i] = step(
                    op,
                    x[t, i],
                    h[d, i],
                    c[d, i],
                    w[d],
                    r[d],
                    b[d],
                    p[d],
                    **(equations or {}),
                )
                y[t, d, i] = h[d, i]
        if layout:
            x, h0, c0, h, c = (a.swapaxes(0, 1) for a in (x, h0, c0, h, c))
            y = np.moveaxis(y, 2, 0)
        inputs, expected = (
            {"x": x, "w": w, "r": r, "b": b, "n": lengths, "h": h0},
            [y, h],
        )
        if op == "LSTM":
            inputs |= {"c": c0, "p": p}
            expected.append(c)
        model = harness.one_node(
            op,
            inputs,
            len(expected),
            hidden_size=HIDDEN,
            direction=direction,
            layout=layout,
            **attributes,
        )
        self.check(model, inputs, *expected)

    def test_directions_layouts_and_lengths(self):
        for case in itertools.product(
            GATES,
            ["forward", "reverse", "bidirectional"],
            [0, 1],
            [None, np.int32([5, 1, 3])],
        ):
            with self.subTest(case):
                self.check_op(*case)

    def test_variants_of_the_gates(self):
        self.check_op(
            "GRU", equations={"linear_before_reset": 1}, linear_before_reset=1
        )
        self.check_op("LSTM", equations={"input_forget": 1}, input_forget=1)

    def test_clip_bounds_the_sums(self):
        clipped = {
            "f": lambda x: sigmoid(x.clip(-0.5, 0.5)),
            "g": lambda x: np.tanh(x.clip(-0.5, 0.5)),
        }
        for op in GATES:
            self.check_op(op, equations=clipped, clip=0.5)

    def test_alphas_go_to_the_activations_that_take_one(self):
        self.check_op(
            "LSTM",
            equations={"g": lambda x: (0.3 * x + 0.4).clip(0, 1)},
            activations=["Sigmoid", "HardSigmoid", "Tanh"],
            activation_alpha=[0.3],
            activation_beta=[0.4],
        )

    def test_states_have_names_in_explanations(self):
        inputs = {
            "x": self.floats(STEPS, BATCH, 2),
            "w": self.floats(1, 4 * HIDDEN, 2),
            "r": self.floats(1, 4 * HIDDEN, HIDDEN),
        }
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            onnx.save(harness.one_node("LSTM", inputs, hidden_size=HIDDEN), file.name)
            text = subprocess.check_output(
                ["tools/mlrt-compile", file.name, "--explain"], text=True
            )
        self.assertIn("carried: hidden_state, cell_state", text)

    def layer(self, op, steps, batch, **others):
        rows = GATES[op] * HIDDEN
        inputs = {
            "x": self.floats(steps, batch, INPUT),
            "w": self.floats(1, rows, INPUT),
            "r": self.floats(1, rows, HIDDEN),
        }
        inputs |= dict.fromkeys("bnhcp" if op == "LSTM" else "bnh") | others
        return harness.one_node(op, inputs, 2, hidden_size=HIDDEN), inputs

    def test_no_steps_keep_the_batch_and_the_state(self):
        h = self.floats(1, BATCH, HIDDEN)
        for op in GATES:
            nothing = np.zeros([0, 1, BATCH, HIDDEN], np.float32)
            self.check(*self.layer(op, 0, BATCH, h=h), nothing, h)

    def test_sample_of_length_0_ends_with_zeros(self):
        h = self.floats(1, 1, HIDDEN)
        for op in GATES:
            model, inputs = self.layer(op, 1, 1, n=np.int32([0]), h=h)
            self.check(model, inputs, 0 * h[None], 0 * h)

    def test_states_lengths_and_weights_must_fit(self):
        for op, gates in GATES.items():
            wrong = [
                ("n", np.int32([STEPS + 1, 1, 1])),
                ("n", np.int32([1, -1, 1])),
                ("n", np.int32([1])),
                ("h", self.floats(1, 1, HIDDEN)),
                ("h", self.floats(2, BATCH, HIDDEN)),
                ("w", self.floats(2, gates * HIDDEN, INPUT)),
                ("r", self.floats(2, gates * HIDDEN, HIDDEN)),
                ("b", self.floats(1, 2)),
            ]
            if op == "LSTM":
                wrong += [("c", self.floats(1, BATCH, 1)), ("p", self.floats(1, 3))]
            for name, value in wrong:
                with self.subTest(op=op, name=name, shape=value.shape):
                    self.check_fails(*self.layer(op, STEPS, BATCH, **{name: value}))

    def test_unknown_activation_is_refused(self):
        with self.assertRaisesRegex(harness.Refused, "activation 'Wiggle'"):
            self.check_op("RNN", activations=["Wiggle"])


if __name__ == "__main__":
    unittest.main()
