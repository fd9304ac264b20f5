"""Runs an importer's tests, and keeps the small models that they build as seeds.

model_seeds.py onnx|tensorflow|checkpoint FOLDER
"""

import hashlib
import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock

import op_seeds
import saved_models
import tensorflow_pb2 as pb
from saved_models import varints

LARGEST_SEED = 4096
TESTS = {
    "onnx": ["control", "loading", "ml", "ops", "rnn"],
    "tensorflow": ["control", "loading", "ops"],
    "checkpoint": ["loading"],
}


def field(number, value):
    if isinstance(value, int):
        return varints(number << 3, value)
    return varints(number << 3 | 2, len(value)) + value


def describe_checkpoint(entries, folder):
    """The fields are those of model_files.h."""
    fields = [field(1, field(1, k) + field(2, v)) for k, v in entries.items()]
    fields += [
        field(2, shard.read_bytes()) for shard in sorted(folder.glob("*.data-*"))
    ]
    return b"".join(fields)


def pruned(graph, fetch):
    """The part of a frozen graph that one output needs."""
    nodes = {node.name: node for node in graph.node}
    needed, work = {}, [fetch]
    while work:
        name = work.pop().lstrip("^").partition(":")[0]
        if name in nodes and name not in needed:
            needed[name] = nodes[name]
            work += nodes[name].input
    part = pb.GraphDef(
        node=needed.values(), library=graph.library, versions=graph.versions
    )
    return part.SerializeToString() + field(1002, fetch.encode())


def seeds_of(kind, command, entries):
    path = Path(command[1])
    checkpoint = describe_checkpoint(entries, path / "variables")
    if kind == "checkpoint":
        part, damage = field(6, b"5 2 1,2:-"), field(5, field(1, 0) + field(2, b""))
        for compressed in (0, 1) if (path / "variables").is_dir() else ():
            yield checkpoint + field(3, 2) + field(4, compressed) + part + damage
    elif kind == "onnx":
        yield path.read_bytes()
    elif path.is_file():
        graph = pb.GraphDef.FromString(path.read_bytes())
        flags = [str(flag).partition("=") for flag in command[2:]]
        feeds = [
            field(1001, node.encode()) for name, _, node in flags if name == "--feed"
        ]
        for name, _, node in flags:
            if name == "--fetch":
                yield pruned(graph, node) + b"".join(feeds)
    elif (path / "saved_model.pb").is_file():
        yield (path / "saved_model.pb").read_bytes() + field(1000, checkpoint)


def main(kind, folder):
    run, write_table, entries = subprocess.run, saved_models.sorted_table, {}

    def note_table(table):
        entries.clear()
        entries.update(table)
        return write_table(table)

    def keep(seeds):
        for seed in seeds:
            if len(seed) <= LARGEST_SEED:
                (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)

    def note_run(command, **options):
        keep(seeds_of(kind, command, entries))
        return run(command, **options)

    if kind != "checkpoint":
        keep(op_seeds.onnx_seeds() if kind == "onnx" else op_seeds.tensorflow_seeds())
    sys.path.insert(0, f"tests/compiler/{'onnx' if kind == 'onnx' else 'tensorflow'}")
    tests = unittest.defaultTestLoader.loadTestsFromNames(
        f"{name}_test" for name in TESTS[kind]
    )
    with (
        mock.patch("subprocess.run", note_run),
        mock.patch("saved_models.sorted_table", note_table),
    ):
        sys.exit(not unittest.TextTestRunner().run(tests).wasSuccessful())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
