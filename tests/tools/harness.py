"""What the tests of the tools share."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

from tests.support.caps import capped

ROOT = Path.cwd()
ENDLESS = """
    func @main() -> (last: i64) {
      %last = while true, 0 (%i, %previous) { yield true, %i }
      return %last
    }"""


class ToolTest(unittest.TestCase):
    def setUp(self):
        os.chdir(self.enterContext(tempfile.TemporaryDirectory()))
        self.addCleanup(os.chdir, ROOT)

    def model(self, text):
        Path("m.mlasm").write_text(text)

    def identity(self, **types):
        """A model whose outputs are its inputs."""
        ports = [f'"{name}": {kind}' for name, kind in types.items()]
        parameters = ", ".join("%" + port for port in ports)
        values = ", ".join(f'%"{name}"' for name in types)
        self.model(
            f"func @main({parameters}) -> ({', '.join(ports)}) {{ return {values} }}"
        )

    def tool(self, name, arguments, status=0, says="", **options):
        command = [ROOT / "tools" / f"mlrt-{name}", *arguments.split()]
        done = subprocess.run(
            command,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
            **options,
        )
        self.assertEqual(done.returncode, status, f"{arguments}: {done.stderr}")
        self.assertIn(says, done.stderr)
        return done.stdout

    def run_model(self, arguments="", status=0, says="", **options):
        return self.tool("run", "m.mlasm " + arguments, status, says, **options)

    def assert_refused_cheaply(self, arguments, says):
        with capped(mebibytes=64, cpu_seconds=5):
            self.run_model(arguments, 2, says)

    def assert_saved(self, expected):
        with np.load("out.npz") as saved:
            self.assertCountEqual(saved.keys(), expected.keys())
            for name, array in expected.items():
                native = array.astype(array.dtype.newbyteorder("="))
                np.testing.assert_array_equal(saved[name], native, strict=True)
