"""The request parameter `seed`, and the response's."""

import unittest

import numpy as np

from tests.server.harness import ServerTest, Stream, f32, i64
from tests.server.server import constant

NOISE = """
    func @main(%x: f32[?]) -> (y: f32[?]) {
      %shape = shape %x
      %noise = random_uniform %shape
      %y = add %x, %noise
      return %y
    }"""
ROLL = """
    func @main(%i: i64) -> (y: f32) {
      %rolls = random_uniform [4]
      %y = gather %rolls, %i
      return %y
    }"""
X = {"x": np.zeros(4, f32)}


def outcome(result):
    """The output, and the seed that the response reports, if any."""
    response = result.get_response()
    if isinstance(response, dict):
        seed = response.get("parameters", {}).get("seed")
    else:
        seed = response.parameters["seed"].string_param or None
    return result.as_numpy("y").tobytes(), seed


class SeedsTest(ServerTest):
    def test_a_reported_seed_repeats_its_run_however_it_is_sent(self):
        self.add("m", NOISE, batching={"max_batch_size": 8, "timeout": "1h"})
        self.serve()
        first, second = (outcome(client.infer("m", X)) for client in self.clients())
        self.assertNotEqual(first[0], second[0])
        again = {"parameters": {"seed": first[1]}}
        for client in self.clients():
            self.assertEqual(outcome(client.infer("m", X, **again)), first)
            step = client.infer("m", X, sequence_id=1, sequence_start=True, **again)
            self.assertEqual(outcome(step), first)
            step = client.infer("m", X, sequence_id=1)
            self.assertNotEqual(outcome(step)[0], first[0])
        with Stream(self.server) as stream:
            stream.send("m", X, **again)
            self.assertEqual(outcome(stream.receive()), first)

    def test_a_seed_is_a_number_or_its_digits(self):
        self.add("m", NOISE)
        self.serve()
        for client in self.clients():
            for seed in (0, 2**63 - 1, 2**64 - 1):
                as_text = outcome(client.infer("m", X, parameters={"seed": str(seed)}))
                self.assertEqual(as_text[1], str(seed))
                if seed < 2**63 or client.protocol == "http":
                    result = client.infer("m", X, parameters={"seed": seed})
                    self.assertEqual(outcome(result), as_text)
            for seed in (-1, "-1", "", "1x", " 1", str(2**64), True, 1.5):
                self.assert_refused(
                    client,
                    "INVALID_ARGUMENT",
                    "must be a whole number from 0",
                    "m",
                    X,
                    parameters={"seed": seed},
                )

    def test_only_a_random_model_reports_one_even_if_it_fails(self):
        self.add("fixed", constant(1))
        self.add("roll", ROLL)
        self.serve()
        seeded = {"parameters": {"seed": 7}}
        for client in self.clients():
            self.assertIsNone(
                outcome(client.infer("fixed", {"i": i64(0)}, **seeded))[1]
            )
            self.assert_refused(
                client,
                "INVALID_ARGUMENT",
                "with seed 7",
                "roll",
                {"i": i64(9)},
                **seeded,
            )


if __name__ == "__main__":
    unittest.main()
