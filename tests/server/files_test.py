"""Files that are still being written, and weights that lie apart from their model."""

import ctypes
import mmap
import os
import platform
import struct
import unittest

import numpy as np
from graphs import Dims, Graph
from saved_models import meta_graph, save, varints, write_checkpoint

from tests.server.harness import ServerTest, f32, i64
from tests.server.server import constant, publish, wait_until

ELEMENTS = 1 << 14  # Several blocks of any file system.


def field(number, *parts):
    """One field of a protocol buffer."""
    if isinstance(parts[0], int):
        return varints(number << 3, parts[0])
    data = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varints(number << 3 | 2, len(data)) + data


def lookup(location):
    """The ONNX model y = w[i], whose weights are external."""
    scalar = field(2, field(1, field(1, 7), field(2, b"")))
    node = [field(1, "w"), field(1, "i"), field(2, "y"), field(4, "Gather")]
    tensor = [field(1, ELEMENTS), field(2, 7), field(8, "w"), field(14, 1)]
    graph = [
        field(1, *node),
        field(5, *tensor, field(13, field(1, "location"), field(2, location))),
        field(11, field(1, "i"), scalar),
        field(12, field(1, "y"), scalar),
    ]
    return field(1, 9) + field(7, *graph) + field(8, field(2, 18))


def weights(value):
    return np.full(ELEMENTS, value, i64).tobytes()


def refuse_leases():
    """Has this process get the EACCES that it would for the files of another user."""
    fcntl = {"x86_64": 72, "aarch64": 25}[platform.machine()]
    load, skip_unless, give = 0x20, 0x15, 0x06
    steps = [
        (load, 0, 0, 0),
        (skip_unless, 0, 3, fcntl),
        (load, 0, 0, 24),  # Its second argument.
        (skip_unless, 0, 1, 1024),  # F_SETLEASE.
        (give, 0, 0, 0x50000 | 13),
        (give, 0, 0, 0x7FFF0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *s) for s in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    no_new_privileges, set_seccomp = 38, 22
    assert prctl(no_new_privileges, word(1), word(0), word(0), word(0)) == 0
    assert prctl(set_seccomp, word(2), program) == 0


class FilesTest(ServerTest):
    def answer(self, model="m"):
        inputs = {"i": i64(ELEMENTS - 1)}
        return self.client("http").infer(model, inputs).as_numpy("y")

    def place(self, name):
        path = self.models / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def serve_one(self, *flags, **options):
        self.add("m", constant(1, ELEMENTS))
        self.start("--model-repository", self.models, *flags, **options)
        self.server.wait_for_log("event=ready")

    def assert_waits(self, version, reason):
        self.server.wait_for_log(
            f"event=waiting model=m version={version} serving={version - 1} .*{reason}"
        )
        self.assertEqual(self.answer(), version - 1)

    def assert_loads(self, version):
        self.server.wait_for_log(f"event=loaded model=m version={version} ")
        self.assertEqual(self.answer(), version)

    def test_any_file_that_is_open_for_writing_holds_back_its_version(self):
        self.serve_one()
        for version, name in enumerate(
            ("model.onnx", "data/w", "config.json", "warmup.json", ".cache/w"), start=2
        ):
            location = name if name.endswith("/w") else "w"
            staged = {
                "model.onnx": lookup(location),
                location: weights(version),
                "config.json": b"{}",
                "warmup.json": b'{"i": 0}',
            }
            for each, contents in staged.items():
                self.place(f"m/.next/{each}").write_bytes(contents)
            with self.place(f"m/.next/{name}").open("ab"):
                self.place("m/.next").rename(self.place(f"m/{version}"))
                self.assert_waits(version, f"{name} is open for writing")
            self.assert_loads(version)
        self.assertNotIn("load_failed", self.server.log())

    def test_a_reader_holds_back_nothing(self):
        self.add("m", constant(1, ELEMENTS))
        with self.place("m/1/model.mlasm").open():
            self.serve()

    def test_a_writer_that_maps_its_file(self):
        self.serve_one()
        path = self.place("m/2/w")
        path.write_bytes(weights(-1))
        with path.open("r+b") as file:
            mapping = mmap.mmap(file.fileno(), 0)
        with mapping:
            self.place("m/2/model.onnx").write_bytes(lookup("w"))
            self.assert_waits(2, "w is open for writing")
            mapping[:] = weights(2)
        self.assert_loads(2)

    def test_a_download_that_set_its_length_and_stopped(self):
        self.serve_one("--settle-time=0s")
        size = len(weights(0))
        reservations = (
            lambda file: file.truncate(size),
            lambda file: os.posix_fallocate(file.fileno(), 0, size),
        )
        for version, reserve in enumerate(reservations, start=2):
            path = self.place(f"m/{version}/w")
            with path.open("wb") as file:
                reserve(file)
                file.write(weights(version)[:100])
            path.read_bytes()  # This hides reserved space from SEEK_HOLE.
            path.with_name("model.onnx").write_bytes(lookup("w"))
            self.assert_waits(version, "a part was never written")
            with path.open("r+b") as file:
                file.write(weights(version))
            self.assert_loads(version)

    def write_sparsely(self, path, version):
        with path.open("wb") as file:
            file.seek(len(weights(0)) - 8)
            file.write(i64(version).tobytes())
        path.with_name("model.onnx").write_bytes(lookup("w"))

    def test_a_file_with_holes_must_be_put_in_place(self):
        self.serve_one("--settle-time=0s")
        self.write_sparsely(self.place("m/2/w"), 2)
        for path in (self.place("m/2/w"), self.place("m/2"), self.models):
            path.chmod(0o755)
        self.assert_waits(2, "a part was never written")
        self.write_sparsely(self.place("m/.next/w"), 3)
        self.place("m/.next").rename(self.place("m/3"))
        self.assert_loads(3)
        self.assertNotIn("event=loaded model=m version=2", self.server.log())

    def test_or_have_settled_before_the_start(self):
        self.write_sparsely(self.place("m/1/w"), 1)
        self.start("--model-repository", self.models, "--settle-time=200ms")
        self.assert_loads(1)

    def test_without_leases_a_file_must_be_seen_to_close(self):
        publish(self.models / "m/1", {"model.mlasm": constant(1, ELEMENTS)})
        os.utime(self.place("m/1/model.mlasm"), (0, 0))  # As `cp -p` ends.
        with self.place("m/2/model.mlasm").open("w") as file:
            file.write(constant(2, ELEMENTS))
            file.flush()
            flags = "--model-repository", self.models, "--settle-time=inf"
            self.start(*flags, preexec_fn=refuse_leases)
            self.server.wait_for_log("event=ready")
            self.server.wait_for_log("event=waiting .*may be open for writing")
            self.assertEqual(self.answer(), 1)
        self.assert_loads(2)

    def test_without_leases_a_writer_that_was_seen_may_stall_for_ever(self):
        self.serve_one("--settle-time=0s", preexec_fn=refuse_leases)
        with self.place("m/1/model.mlasm").open("a") as file:
            file.write("\n")
            file.flush()
            self.server.wait_for_log("event=waiting .*mlasm is open for writing")
        wait_until(lambda: self.server.log().count("event=loaded") == 2)

    def test_a_single_model_waits_at_the_start(self):
        self.place("m.onnx").write_bytes(lookup("w"))
        with self.place("w").open("wb") as file:
            file.write(weights(-1))
            file.flush()
            self.start(self.place("m.onnx"), "--poll-interval=inf")
            self.server.wait_for_log("event=waiting .*serving=none .*w is open")
            self.assertFalse(self.client().triton.is_server_ready())
            file.seek(0)
            file.write(weights(1))
        self.assert_loads(1)

    def test_weights_alone_change_a_model(self):
        location = ".a/b/c/d/w"
        for folder in ("alone", "repository/m/1"):
            self.place(f"{folder}/model.onnx").write_bytes(lookup(location))
            self.place(f"{folder}/{location}").write_bytes(weights(1))
        for folder, name, arguments in (
            ("alone", "model", [self.place("alone/model.onnx")]),
            ("repository/m/1", "m", ["--model-repository", self.place("repository")]),
        ):
            self.start(*arguments)
            self.server.wait_for_log("event=ready")
            path = self.place(f"{folder}/{location}")
            path.write_bytes(weights(2))
            wait_until(lambda name=name: self.answer(name) == 2)
            path.unlink()
            self.server.wait_for_log("event=load_failed .*cannot open external data")
            path.write_bytes(weights(3))
            wait_until(lambda name=name: self.answer(name) == 3)
            self.assertEqual(self.server.log().count("event=loaded"), 3)
            self.server.close()

    def test_a_version_may_be_a_snapshot_of_a_cache(self):
        blobs, snapshot = self.folder / "blobs", self.folder / "snapshots/ab"
        publish(blobs, {"0": lookup("w"), "1": weights(1), "2": weights(2)})
        snapshot.mkdir(parents=True)
        (snapshot / "model.onnx").symlink_to("../../blobs/0")
        (snapshot / "w").symlink_to("../../blobs/1")
        self.place("m/1").symlink_to(snapshot)
        self.serve()
        self.assertEqual(self.answer(), 1)
        (snapshot / ".w").symlink_to("../../blobs/2")
        (snapshot / ".w").rename(snapshot / "w")
        wait_until(lambda: self.answer() == 2)

    def test_variables_alone_change_a_saved_model(self):
        g = Graph()
        v = g.VariableV2(dtype=f32, shape=Dims())
        restore = g.Assign(v, g.RestoreV2(g.input("prefix", object), ["w"], [""]))
        signature = {"x": "x"}, {"y": g.Mul(g.Identity(v), g.input("x"))}
        save(self.folder / "saved", meta_graph(g, {"s": signature}, restore=restore))
        variables = self.folder / "saved/variables"
        write_checkpoint(self.folder / "blobs", {"w": np.array(1, f32)})
        variables.mkdir()
        for blob in (self.folder / "blobs").iterdir():
            (variables / blob.name).symlink_to(blob)
        self.start(self.folder / "saved/saved_model.pb")
        self.server.wait_for_log("event=ready")

        def answer():
            return self.client().infer("saved_model", {"x": f32(1)}).as_numpy("y")

        self.assertEqual(answer(), 1)
        with (variables / "variables.index").open("ab"):
            write_checkpoint(self.folder / "next", {"w": np.array(2, f32)})
            for path in (self.folder / "next").iterdir():
                (variables / path.name).write_bytes(path.read_bytes())
            self.server.wait_for_log("event=waiting .*variables.index is open")
            self.assertEqual(answer(), 1)
        wait_until(lambda: answer() == 2)


if __name__ == "__main__":
    unittest.main()
