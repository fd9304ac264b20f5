"""mlrt.ray on a local cluster of two nodes. Start it through check-ray."""

import contextlib
import itertools
import os
import signal
import time
import unittest

import numpy as np
import psutil
import ray
from ray.cluster_utils import Cluster

import mlrt
import mlrt.ray


def sequences(count):
    """It fills one array again and again, as a reader of files might."""
    xs = np.empty((2000, 3), np.float32)
    for seed in range(count):
        xs[:] = np.random.default_rng(seed).normal(size=xs.shape)
        yield {"xs": xs}


def actor_processes():
    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):  # Zombies raise this too.
            if "".join(process.cmdline()).startswith("ray::_Worker"):
                found.append(process)
    return found


class RayTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        if os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") != "0":
            raise RuntimeError("check-ray must start this, to keep Ray on loopback")
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}
        cls.cluster = Cluster(
            initialize_head=True, head_node_args=node | {"include_dashboard": False}
        )
        cls.addClassCleanup(cls.cluster.shutdown)
        ray.init(cls.cluster.address, log_to_driver=False)
        cls.addClassCleanup(ray.shutdown)
        # It comes last, so that this driver is on the node that survives.
        cls.second_node = cls.cluster.add_node(**node)

    def setUp(self):
        while actor_processes():  # An earlier test's, which are still ending.
            time.sleep(0.05)

    def test_errors_come_in_their_turn(self):
        def inputs():
            yield from [{"n": 3}, {"n": 4}]
            raise OSError("the source broke")

        class NoArray:
            def __array__(self, *args, **kwargs):
                raise KeyError("no array")

        class NoUnpickling:
            def __reduce__(self):
                return int, ("no number",)

        model = mlrt.load("examples/count.mlasm")
        for items, error in [
            (inputs(), OSError),
            ([{"n": 3}, {"n": 4}, {"n": NoArray()}], KeyError),
            ([{"n": 3}, {"n": 4}, {"n": NoUnpickling()}], ray.exceptions.RayError),
            ([{"n": 3}, {"n": 4}, {"m": 1}, {"n": 5}], mlrt.InvalidArgumentError),
        ]:
            results = mlrt.ray.map(model, items, actors=1, max_in_flight=4)
            self.assertEqual([next(results), next(results)], [{"sum": 3}, {"sum": 6}])
            with self.assertRaises(error) as caught:
                next(results)
            if error is not OSError:  # That one is the source's own.
                self.assertIn("item 2", caught.exception.__notes__[-1])

    def test_losing_an_actor_and_then_a_node(self):
        model = mlrt.load("examples/rnn.onnx")
        read = 0

        def counted():
            nonlocal read
            for item in sequences(10**9):
                read += 1
                yield item

        results = mlrt.ray.map(model, counted(), actors=2, max_in_flight=5)
        checks = enumerate(zip(results, sequences(10**9)))

        def check_next(count):
            for index, (result, item) in itertools.islice(checks, count):
                self.assertLessEqual(read, index + 5)
                for name, local in model.run(item).items():
                    np.testing.assert_array_equal(result[name], local, strict=True)

        def check_until_two_actors(other_than=None):
            while len(actors := set(actor_processes()) - {other_than}) != 2:
                check_next(10)
            check_next(30)
            return actors

        victim = check_until_two_actors().pop()
        os.kill(victim.pid, signal.SIGKILL)
        check_until_two_actors(other_than=victim)
        # The cluster now has no room for a second actor, so one must do it all.
        self.cluster.remove_node(self.second_node, allow_graceful=False)
        check_next(50)

        while len(survivors := actor_processes()) != 1:
            check_next(10)
        results.close()
        self.assertEqual(psutil.wait_procs(survivors, timeout=60)[1], [])

    def test_the_map_ends_with_its_inputs(self):
        model = mlrt.load("examples/count.mlasm")
        results = mlrt.ray.map(model, ({"n": n} for n in range(20)), actors=3)
        self.assertEqual(list(results), [{"sum": sum(range(n))} for n in range(20)])

    def test_when_idle_actors_die_no_input_fails(self):
        count = mlrt.ray.MAX_ATTEMPTS
        self.cluster.add_node(num_cpus=count, node_ip_address="127.0.0.1")
        model = mlrt.load("examples/count.mlasm")
        inputs = itertools.repeat({"n": 4})
        results = mlrt.ray.map(model, inputs, actors=count, max_in_flight=1)
        self.addCleanup(results.close)
        while len(actor_processes()) != count:
            next(results)
        list(itertools.islice(results, 200))  # Until the last has reported, too.
        for victim in actor_processes():
            victim.kill()
        self.assertEqual(next(results), {"sum": 6})


if __name__ == "__main__":
    unittest.main(warnings="ignore")  # Ray leaves files open.
