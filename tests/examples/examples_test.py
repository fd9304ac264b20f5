"""Runs each text example under several schedules, against plain Python."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

SCHEDULES = [
    "-O0 --threads 1 --parallel-iterations 1",
    "",
    "--threads 8 --parallel-iterations 32",
]


def collatz_steps(x):
    steps = 0
    while x > 1:
        x, steps = (3 * x + 1 if x % 2 else x // 2), steps + 1
    return steps


def pipeline(n):
    def settle(x, drive):
        for _ in range(300):
            x = np.tanh(x + drive)
        return x

    first = second = np.zeros(256)
    for _ in range(n):
        first = settle(first, 0.25)
        second = settle(second, first)
    return {"first": first, "second": second}


CASES = {
    "collatz": ("n=30", {"steps": [collatz_steps(x) for x in range(1, 31)]}),
    "count": ("n=1000", {"sum": sum(range(1000))}),
    "lookup": ("n=20", {"sum": sum(i * i for i in range(20))}),
    "pipeline": ("n=3", pipeline(3)),
    "running_mean": ("xs=[1,2,6]", {"mean": 3}),
}


class ExamplesTest(unittest.TestCase):
    def test_every_example_has_a_case(self):
        found = {path.stem for path in Path("examples").glob("*.mlasm")}
        self.assertEqual(found, set(CASES))

    def test_cpp_host(self):
        printed = subprocess.check_output(["examples/host"], text=True)
        self.assertEqual(printed.split(), [str(key * key) for key in range(20)])

    def test_outputs(self):
        saved = Path(self.enterContext(tempfile.TemporaryDirectory())) / "out.npz"
        for name, (value, expected) in CASES.items():
            for schedule in SCHEDULES:
                with self.subTest(example=name, schedule=schedule):
                    run = ["tools/mlrt-run", f"examples/{name}.mlasm", "--input", value]
                    subprocess.run(
                        [*run, "--save", saved, *schedule.split()], check=True
                    )
                    with np.load(saved) as outputs:
                        for key, want in expected.items():
                            np.testing.assert_allclose(outputs[key], want, rtol=1e-5)


if __name__ == "__main__":
    unittest.main()
