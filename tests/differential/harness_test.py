"""The harness must be able to say that something is wrong."""

import sys
import unittest

import numpy as np

from tests.differential.draw import Draw
from tests.differential.harness import MLRT_WORKER, Case, Excuse, judge
from tests.differential.outcomes import Failure, difference, failed
from tests.differential.worker import Worker

ERROR, CRASH = Failure("no"), Failure("gone", is_crash=True)


def outputs(*values, dtype="float32"):
    return [np.array(values, dtype)]


def verdict(ours, theirs, *excuses):
    return judge("Op", Case("", b"", {}), ours, theirs, excuses)[0]


class HarnessTest(unittest.TestCase):
    def test_types_shapes_and_values_must_match(self):
        right = outputs(1, np.nan, np.inf)
        self.assertIsNone(difference(outputs(1.00001, np.nan, np.inf), right))
        for wrong in [
            outputs(1.01, np.nan, np.inf),
            outputs(1, 0, np.inf),
            outputs(1, np.nan, -np.inf),
            outputs(1, np.nan, np.inf, dtype="float64"),
            outputs([1, np.nan, np.inf]),
            [right],
            [None],
            right * 2,
            ERROR,
        ]:
            self.assertIsNotNone(difference(wrong, right))

    def test_integers_are_exact(self):
        ours, theirs = (outputs(2**62 + i, dtype="int64") for i in range(2))
        self.assertEqual(verdict(ours, theirs), "WRONG")

    def test_an_oracle_must_agree_with_us(self):
        excuse = Excuse(["Op"], "why", lambda *_: True, lambda _: outputs(1))
        self.assertEqual(verdict(outputs(1), outputs(2), excuse), "by oracle")
        self.assertEqual(verdict(outputs(3), outputs(2), excuse), "WRONG")

    def test_nothing_excuses_our_crash(self):
        excuse = Excuse(None, "why", lambda *_: True)
        self.assertEqual(verdict(ERROR, ERROR), "both fail")
        self.assertEqual(verdict(ERROR, CRASH, excuse), "excused")
        self.assertEqual(verdict(CRASH, ERROR, excuse), "WRONG")

    def test_a_seed_repeats_its_draws(self):
        a, b, c = (Draw("Op", seed).tensor("int32", [20]) for seed in (1, 1, 2))
        self.assertTrue((a == b).all() and (a != c).any())

    def test_a_worker_outlives_a_crash(self):
        script = "import os, tests.differential.worker as w; w.serve(lambda x: x or os._exit(9))"
        worker = Worker(sys.executable, "-c", script)
        self.assertTrue(worker(0).is_crash)
        self.assertEqual(worker(5), 5)

    def test_mlrt_refuses_what_is_no_model(self):
        outcome = Worker(MLRT_WORKER)("model.onnx", b"text", {}, {})
        self.assertTrue(failed(outcome) and not outcome.is_crash)


if __name__ == "__main__":
    unittest.main()
