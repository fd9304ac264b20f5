"""What a host does, by design or by mistake, gives a result or a clear error."""

import asyncio
import ctypes
import os
import threading
import time
import unittest
from unittest import mock

import numpy as np
from programs import SQUARES, assemble, identity

import mlrt

DRAW = "func @main() -> (y: f64[2]) {\n %y = random_normal [2] {dtype = f64}\n return %y\n}"
FIVE = {"n": 5, "bad": -1}


class SeedTest(unittest.TestCase):
    def setUp(self):
        self.model = assemble(DRAW)

    def draw(self, **options):
        return self.model.run(**options)["y"].tolist()

    def test_the_reported_seed_repeats_a_run(self):
        stats = mlrt.RunStats()
        first = self.draw(stats=stats)
        self.assertNotEqual(self.draw(), first)
        self.assertEqual(self.draw(seed=stats.seed), first)
        later = asyncio.run(self.model.run_async(stats=stats))["y"].tolist()
        self.assertEqual(self.draw(seed=np.uint64(stats.seed)), later)

    def test_a_failed_run_reports_too(self):
        stats = mlrt.RunStats()
        with self.assertRaises(mlrt.InvalidArgumentError):
            list(assemble(SQUARES).stream({"n": 5, "bad": 2}, seed=9, stats=stats))
        self.assertEqual(stats.seed, 9)

    def test_bad_seeds(self):
        for seed in (-1, 2**64, 1.5, "1"):
            with self.assertRaisesRegex(mlrt.InvalidArgumentError, "seed must be"):
                self.draw(seed=seed)

    def test_a_forked_child_draws_afresh(self):
        self.draw()
        read, write = os.pipe()
        if os.fork() == 0:
            os.write(write, self.model.run()["y"].tobytes())
            os._exit(0)
        self.assertEqual(os.wait()[1], 0)
        self.assertNotEqual(np.frombuffer(os.read(read, 16)).tolist(), self.draw())


class OpenStreamTest(unittest.TestCase):
    def setUp(self):
        self.enterContext(mock.patch("mlrt._stream.STALL_SECONDS", 0.05))
        self.session = assemble(SQUARES).session()

    def test_its_reader_is_told_and_can_go_on(self):
        async def in_a_task():
            await asyncio.create_task(self.session.run_async(FIVE))

        with self.session.stream(FIVE) as steps:
            next(steps)
            for wait in [
                lambda: self.session.run(FIVE),
                lambda: next(self.session.stream(FIVE)),
                lambda: asyncio.run(in_a_task()),
            ]:
                with self.assertRaisesRegex(mlrt.Error, "open stream"):
                    wait()
            self.assertEqual(len(list(steps)), 4)
        self.assertEqual(self.session.run(FIVE)["count"], 5)

    def test_another_thread_waits_for_a_slow_reader(self):
        counts = []
        steps = self.session.stream(FIVE)
        other = threading.Thread(
            target=lambda: counts.append(len(list(self.session.stream(FIVE))))
        )
        other.start()
        time.sleep(0.3)
        counts.append(len(list(steps)))
        other.join()
        self.assertEqual(counts, [5, 5])

    def test_another_task_waits_for_a_slow_reader(self):
        async def read_slowly():
            steps = self.session.stream(FIVE)
            await asyncio.sleep(0.3)
            return len([step async for step in steps])

        async def both():
            return await asyncio.gather(read_slowly(), self.session.run_async(FIVE))

        rows, outputs = asyncio.run(both())
        self.assertEqual((rows, outputs["count"]), (5, 5))


class ValuesTest(unittest.TestCase):
    def test_a_view_that_is_negated_by_a_flag(self):
        class Negated:
            """As in PyTorch, DLPack gives the elements without the sign."""

            def __dlpack__(self, **options):
                return np.float32([1, 2]).__dlpack__(**options)

            def resolve_neg(self):
                return np.float32([-1, -2])

        y = identity("f32[2]").run({"x": Negated()})["y"]
        self.assertEqual(y.tolist(), [-1, -2])

    def test_numbers_round_to_nearest_in_any_mode(self):
        model, libm = identity("f32"), ctypes.CDLL("libm.so.6")
        x, upward = 1 + 1e-10, 0x800
        libm.fesetround(upward)
        try:
            y, mode = model.run({"x": x})["y"], libm.fegetround()
        finally:
            libm.fesetround(0)
        self.assertEqual((y, mode), (1, upward))


if __name__ == "__main__":
    unittest.main()
