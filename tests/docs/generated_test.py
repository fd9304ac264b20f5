"""The generated pages of the docs agree with the code."""

import subprocess
import tempfile
import unittest
from pathlib import Path


class GeneratedTest(unittest.TestCase):
    def test_pages_are_current(self):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["tests/docs/update", folder], check=True)
            for page in ("ops.md", "supported-ops.md"):
                self.assertEqual(
                    Path("docs", page).read_text(),
                    Path(folder, page).read_text(),
                    f"docs/{page} is stale; run ./bazelw run //tests/docs:update",
                )


if __name__ == "__main__":
    unittest.main()
