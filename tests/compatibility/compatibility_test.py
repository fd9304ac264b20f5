"""Files that users stored with format version 1 open whole in every later release.

Never change or regenerate anything in v1/. If this fails, mend the reader or add a
migration. A new format version gets a folder of its own.
"""

import json
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

from tests.server.server import Server, json_input, wait_until

TOOLS = Path("tools").absolute()
V1 = Path("tests/compatibility/v1").absolute()
PROGRAMS = ("control", "layers", "ops")


class CompatibilityTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def tool(self, name, *arguments):
        command = [TOOLS / f"mlrt-{name}", *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def assert_outputs(self, name, model, *flags):
        saved = self.folder / "outputs.npz"
        self.tool(
            "run", model, "--inputs", V1 / f"{name}.json", "--save", saved, *flags
        )
        with np.load(saved) as outputs, np.load(V1 / f"{name}.npz") as expected:
            self.assertCountEqual(outputs.keys(), expected.keys())
            for key, array in expected.items():
                # Floats round differently on another SIMD target.
                np.testing.assert_allclose(
                    outputs[key], array, 1e-5, 1e-6, err_msg=key, strict=True
                )

    def test_compiled_programs_give_their_outputs(self):
        for name in PROGRAMS:
            with self.subTest(name):
                model = V1 / f"{name}.mlrt"
                self.assertEqual(model.read_bytes()[8:12], b"\1\0\0\0")
                self.assert_outputs(name, model)

    def test_texts_give_their_outputs(self):
        for name in PROGRAMS:
            with self.subTest(name):
                self.assert_outputs(name, V1 / f"{name}.mlasm")

    def test_a_dump_gives_the_same_outputs(self):
        for name in PROGRAMS:
            with self.subTest(name):
                text = self.folder / "dump.mlasm"
                text.write_text(self.tool("dump", V1 / f"{name}.mlrt"))
                self.assert_outputs(name, text)

    def test_the_tuning_file_fits_the_text_and_the_compiled_program(self):
        for model in ("control.mlrt", "control.mlasm"):
            with self.subTest(model):
                self.assert_outputs(
                    "control", V1 / model, "--tuning", V1 / "tuning.json"
                )

    def test_tuning_files_still_name_the_loops_of_their_models(self):
        sources = {name: name for name in ("loops.onnx", "loops.pb", "loops.mlasm")}
        # The compiler removed one of the loops of these two.
        sources |= {"loops.mlrt": "loops.mlasm", "loops.dump.mlasm": "loops.mlasm"}
        for model, source in sources.items():
            with self.subTest(model):
                tuning = V1 / f"{source}.tuning.json"
                self.assert_outputs("loops", V1 / model, "--tuning", tuning)

    def test_the_server_reads_its_repository(self):
        models = shutil.copytree(V1 / "models", self.folder / "models")
        server = Server(
            TOOLS / "mlrt-serve", self.folder / "log", "--model-repository", models
        )
        self.addCleanup(server.close)
        wait_until(lambda: server.request("/v2/health/ready")[0] == 200)

        def infer(model, shape, data, **parameters):
            inputs = [json_input("x", "INT64", shape, data)]
            status, body = server.request(
                f"/v2/models/{model}/infer",
                {"inputs": inputs, "parameters": parameters},
            )
            return json.loads(body)["outputs"][0]["data"] if status == 200 else status

        self.assertEqual(infer("batched", [1, 2], [3, 4]), [6, 8])
        self.assertEqual(infer("batched", [1, 3], [3, 4, 5]), 400)  # input_shapes
        self.assertEqual(infer("batched", [5, 2], [0] * 10), 400)  # max_batch_size
        self.assertEqual(
            infer("running", [1], [3], sequence_id=1, sequence_start=True), [3]
        )
        self.assertEqual(infer("running", [1], [4], sequence_id=1), [7])


if __name__ == "__main__":
    unittest.main()
