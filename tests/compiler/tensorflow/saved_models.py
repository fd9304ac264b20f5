"""Writes small SavedModels and their checkpoints."""

import struct

import tensorflow_pb2 as pb
from graphs import TYPES, shape_proto


def masked_checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def varints(*numbers):
    return b"".join(
        bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varints(n >> 7)
        for n in numbers
    )


def snappy(block):
    """Literals of one byte, and a copy wherever a byte repeats four times."""
    packed, i = varints(len(block)), 0
    while i < len(block):
        repeats = i > 0 and block[i : i + 4] == block[i - 1 : i] * 4
        packed += b"\1\1" if repeats else b"\0" + block[i : i + 1]
        i += 4 if repeats else 1
    return packed


def sorted_table(entries):
    """A LevelDB table with a block for each entry. All but the header's are compressed."""
    file = bytearray()

    def add_block(pairs):
        block = b"".join(
            varints(0, len(k), len(v)) + k + v for k, v in pairs
        ) + struct.pack("<II", 0, 1)
        block = block + b"\0" if not file else snappy(block) + b"\1"
        handle = varints(len(file), len(block) - 1)
        file.extend(block + struct.pack("<I", masked_checksum(block)))
        return handle

    index = [(key, add_block([(key, value)])) for key, value in sorted(entries.items())]
    footer = add_block([]) + add_block(index)
    return bytes(file) + footer.ljust(40, b"\0") + struct.pack("<Q", 0xDB4775248B80FB57)


def write_checkpoint(folder, tensors, rows_per_slice=None):
    """Each tensor, or each slice of a matrix, gets a shard of its own."""
    entries, shards = {}, []

    def describe(array):
        return pb.BundleEntry(
            dtype=TYPES[array.dtype.name], shape=shape_proto(array.shape)
        )

    def store(key, array):
        entries[key] = entry = describe(array)
        entry.shard_id, entry.offset, entry.size = len(shards), 3, array.nbytes
        entry.crc32c = masked_checksum(array.tobytes())
        shards.append(b"pad" + array.tobytes())

    for name, array in tensors.items():
        if rows_per_slice is None or array.ndim != 2:
            store(name.encode(), array)
            continue
        entries[name.encode()] = whole = describe(array)
        for start in range(0, len(array), rows_per_slice):
            rows = array[start : start + rows_per_slice]
            whole.slices.add(extent=[{"start": start, "length": len(rows)}, {}])
            extents = bytes(128 + n for n in (start, len(rows), 0, -1))
            store(b"\0" + name.encode() + b"\0\1\1\2" + extents, rows)
    entries[b""] = pb.BundleHeader(num_shards=len(shards))
    folder.mkdir(parents=True)
    (folder / "variables.index").write_bytes(
        sorted_table({k: v.SerializeToString() for k, v in entries.items()})
    )
    for i, shard in enumerate(shards):
        (folder / f"variables.data-{i:05}-of-{len(shards):05}").write_bytes(shard)


def meta_graph(graph, signatures, tags=("serve",), restore=None):
    """A signature is a pair of inputs and outputs, each a dict from keys to f32 tensors."""
    meta = pb.MetaGraphDef(
        meta_info_def={"tags": tags},
        graph_def=graph.proto,
        saver_def={"restore_op_name": restore},
    )
    for name, sides in signatures.items():
        inputs, outputs = [
            [{"key": k, "value": {"name": v, "dtype": 1}} for k, v in side.items()]
            for side in sides
        ]
        meta.signature_def.add(key=name, value={"inputs": inputs, "outputs": outputs})
    return meta


def save(folder, *meta_graphs):
    folder.mkdir(parents=True, exist_ok=True)
    version = varints(1 << 3, 1)
    (folder / "saved_model.pb").write_bytes(
        version + pb.SavedModel(meta_graphs=meta_graphs).SerializeToString()
    )
