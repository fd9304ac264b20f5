"""Files that are not what their names promise."""

import io
import pickle
import subprocess
import tempfile
import unittest
import zipfile
from pathlib import Path

from graphs import Graph
from saved_models import meta_graph, save

EXTENSIONS = ["mlrt", "mlasm", "onnx", "pb"]
TEXT_GRAPH = b'# Saved by hand.\nnode {\n  name: "x"\n  op: "Placeholder"\n}\n'


class FileKindTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def assert_refused(self, name, contents, words, given=None):
        path = self.folder / name
        if contents is not None:
            path.write_bytes(contents)
        result = subprocess.run(
            ["tools/mlrt-run", given or path],
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        self.assertRegex(result.stderr, f"{name}.*{words}")
        self.assertEqual(result.returncode, 2)

    def models(self):
        """A model of each kind, by its proper name."""
        g = Graph()
        y = g.Neg(g.input("x"))
        save(self.folder, meta_graph(g, {"s": ({"x": "x"}, {"y": y})}))
        compiled = self.folder / "model.mlrt"
        subprocess.run(["tools/mlrt-compile", self.folder, "-o", compiled], check=True)
        return {
            "model.mlrt": compiled.read_bytes(),
            "model.mlasm": Path("examples/count.mlasm").read_bytes(),
            "model.onnx": Path("examples/rnn.onnx").read_bytes(),
            "model.pb": g.proto.SerializeToString(),
            "saved_model.pb": (self.folder / "saved_model.pb").read_bytes(),
        }

    def test_every_model_under_every_other_name(self):
        models = self.models()
        for proper, contents in models.items():
            advice = proper.replace("model", "extension ", 1)
            if proper == "saved_model.pb":
                advice = "name it saved_model.pb"
            for name in {*models, "model.bin"} - {proper}:
                with self.subTest(proper, name=name):
                    self.assert_refused(name, contents, f"this is .*{advice}")

    def test_truncated_downloads(self):
        for name, contents in self.models().items():
            if name != "model.mlasm":
                self.assert_refused(name, contents[:-9], "truncated.*download it again")

    def test_placeholders_for_a_model(self):
        for extension in EXTENSIONS:
            for contents, words in [
                (b"", "empty; save or download it again"),
                (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
                (b"\n<!DOCTYPE html>\n<html>", "a web page"),
                (b'<?xml version="1.0"?><Error>', "a web page or XML"),
            ]:
                self.assert_refused(f"model.{extension}", contents, words)

    def test_a_protobuf_holds_2_gib(self):
        for name in ["model.onnx", "model.pb", "saved_model.pb"]:
            with (self.folder / name).open("wb") as sparse:
                sparse.truncate(2**31)
            self.assert_refused(name, None, "at most 2 GiB")

    def test_text_forms(self):
        words = "TensorFlow graph in text form.*as_text=False"
        windows = b"\xef\xbb\xbf" + TEXT_GRAPH.replace(b"\n", b"\r\n")
        self.assert_refused("graph.pb", TEXT_GRAPH, words)
        self.assert_refused("graph.pbtxt", windows, words)
        self.assert_refused("saved_model.pbtxt", b"meta_graphs {", words, self.folder)
        self.assert_refused("model.onnx", b"ir_version: 10\n", "ONNX model in text")

    def test_formats_that_mlrt_does_not_read(self):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as writer:
            writer.writestr("config.json", "{}")
        for name, contents, words in [
            ("model.keras", archive.getvalue(), "zip archive"),
            ("model.h5", b"\x89HDF\r\n\x1a\n", r"model\.export"),
            ("model.onnx", b"\x1f\x8b\x08", "gzip"),
            ("model.onnx", pickle.dumps({"weights": [1.0]}), "a Python pickle"),
            ("model.tflite", b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
            ("model.ort", b"\x14\0\0\0ORTM", "ONNX Runtime"),
            ("model.txt", b"Some notes.", "expected a .mlrt"),
            ("absent", None, "No such file"),
        ]:
            self.assert_refused(name, contents, words)


if __name__ == "__main__":
    unittest.main()
