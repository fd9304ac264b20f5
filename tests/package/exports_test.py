"""The shared libraries export the API, all of it, and nothing else."""

import re
import unittest
from pathlib import Path

from tools.package.bundle import needed, symbols

RUNTIME = Path("tools/package/libmlrt.so.1")
COMPILER = Path("tools/package/libmlrt_compiler.so.1")


def exported(library, pattern):
    return {s for s in symbols(library, "--defined-only") if re.match(pattern, s)}


def code_of(path):
    return re.sub("//.*", "", path.read_text())


class ExportsTest(unittest.TestCase):
    def test_c_functions(self):
        # A name in this list is a promise: add to it, but never take one away.
        promised = set(Path("tests/package/c_symbols.txt").read_text().split())
        self.assertEqual(exported(COMPILER, "mlrt_"), promised)

        header = Path("api/c/mlrt.h").read_text()
        runtime_part = header.partition("Only in libmlrt_compiler")[0]
        for library, text in [(COMPILER, header), (RUNTIME, runtime_part)]:
            declared = set(re.findall(r"\b(mlrt_\w+)\(", re.sub("//.*", "", text)))
            self.assertEqual(exported(library, "mlrt_"), declared)

    def test_every_other_export_is_in_an_installed_header(self):
        self.assertLess(exported(RUNTIME, ""), exported(COMPILER, ""))
        headers = "".join(code_of(path) for path in Path("api").glob("*.h"))
        others = exported(COMPILER, "(?!mlrt_)")
        self.assertGreater(len(others), 30)
        for symbol in others:
            match = re.match(r"_ZNK?4mlrt2v2(\d+)(\w+)", symbol)
            self.assertTrue(match, symbol)
            name = match[2][: int(match[1])]
            self.assertRegex(headers, rf"\b{name}( \{{|\()", symbol)

    def test_the_runtime_links_no_protobuf(self):
        self.assertRegex(" ".join(needed(COMPILER)), "protobuf")
        self.assertNotRegex(" ".join(needed(RUNTIME)), "protobuf")


if __name__ == "__main__":
    unittest.main()
