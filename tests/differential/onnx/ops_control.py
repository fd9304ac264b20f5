"""Control flow, sequences and optionals."""

import numpy as np
import onnx

from tests.differential.onnx.family import (
    Family,
    changed,
    crashed,
    formula,
    require,
    rewritten,
    says,
)
from tests.differential.onnx.node import Optional, Sequence, declare, type_number
from tests.differential.onnx.ops_shape import partition

family = Family()


def graph(text):
    return onnx.parser.parse_graph(text)


def floats(draw, shape):
    return draw.tensor("float32", shape)


@family.generator("If")
def if_(node, draw):
    count = draw.int(1, 2)
    shapes = [draw.shape() for _ in range(count)]
    for name in ("then_branch", "else_branch"):
        if node.opset >= 11:  # Only then may the branches differ in shape.
            shapes = [draw.shape() for _ in shapes]
        values = {f"{name}{i}": floats(draw, shape) for i, shape in enumerate(shapes)}
        nodes = [
            onnx.helper.make_node(
                "Constant", [], [k], value=onnx.numpy_helper.from_array(x)
            )
            for k, x in values.items()
        ]
        outputs = [
            onnx.helper.make_value_info(k, declare(x, lambda _: None))
            for k, x in values.items()
        ]
        node.set(**{name: onnx.helper.make_graph(nodes, name, [], outputs)})
    node.take(draw.tensor("bool", draw.pick(*[[], [1], [1, 1]] * 6, [2], [0])))
    node.give(count)


@family.generator("Loop")
def loop(node, draw):
    update = draw.pick("Add (a, step)", "Mul (a, step)", "Concat <axis = 0> (a, a)")
    node.set(
        body=graph(f"""
          body (int64 n, bool on, float[?] a, float limit)
              => (bool more, float[?] b, float same, float step) {{
            step = Cast <to = 1> (n)
            more = {draw.pick("Less (step, limit)", "Less (step, limit)", "Identity (on)")}
            b = {update}
            same = Identity (limit)
          }}""")
    )
    ends_itself = node.get("body").node[1].op_type == "Less"
    count = np.full(draw.pick([], [], [1]), draw.int(-1, 5))
    node.take(node.optional(count, 0.7 if ends_itself else 1))
    node.take(node.optional(np.array(draw.chance(0.85)), 0.7))
    node.take(floats(draw, [draw.dim()]), np.array(draw.int(0, 4), np.float32))
    node.give(3)


@family.generator("Scan")
def scan(node, draw):
    row, steps, count = draw.shape(0, 2, low=1), draw.dim(), draw.int(1, 2)
    kind = f"float[{','.join(map(str, row))}]" if row else "float"
    rows = [f"row{i}" for i in range(count)]
    body = f"""
      body ({kind} a, {", ".join(f"{kind} {name}" for name in rows)}) => ({kind} b, {kind} c) {{
        b = Sum (a, {", ".join(rows)})
        c = Sub (a, row0)
      }}"""
    node.set(body=graph(body), num_scan_inputs=count)
    node.give(2)
    directions = [draw.int(0, 1) for _ in rows]
    node.maybe(directions=directions, scan_input_directions=directions)
    if node.opset == 8:
        batch = draw.int(1, 3)
        lengths = draw.indices(draw.spoil([batch]), steps + 1, negative=False)
        node.take(node.optional(lengths), floats(draw, [batch, *row]))
        node.take(*(floats(draw, [batch, *draw.spoil([steps]), *row]) for _ in rows))
        return
    negative = node.opset >= 11
    node.maybe(
        scan_input_axes=[draw.axis(len(row) + 1, negative, 0) for _ in rows],
        scan_output_axes=[draw.axis(len(row) + 1, negative)],
        scan_output_directions=[draw.int(0, 1)],
    )
    node.take(floats(draw, row))
    for axis in node.get("scan_input_axes", [0] * count):
        node.take(
            np.moveaxis(floats(draw, [*draw.spoil([steps]), *row]), 0, axis).copy()
        )


def sequence(draw, dtype, shape=None):
    """One of up to 4 tensors, of this shape or of any."""
    shapes = [
        draw.shape(0, 2) if shape is None else shape for _ in range(draw.dim(high=4))
    ]
    return Sequence(dtype, [draw.tensor(dtype, shape) for shape in shapes])


@family.generator("SequenceMap")
def sequence_map(node, draw):
    first = sequence(draw, "float32", [draw.dim(1)])
    count = draw.spoil([len(first.tensors)], 0.1)[0]
    others = Sequence("float32", [floats(draw, [1]) for _ in range(count)])
    node.take(first, draw.pick(others, floats(draw, [1])))
    node.set(
        body=graph("""
          body (float[?] a, float[1] b) => (float[?] sum, int64[1] size) {
            sum = Add (a, b)
            size = Shape (a)
          }""")
    )
    node.give(2)
    node.gives_tensors = False


@family.generator("SequenceAt SequenceErase SequenceInsert SequenceLength")
def sequence_access(node, draw):
    dtype = node.dtype("S")
    items = sequence(draw, dtype)
    node.take(items)
    if node.op == "SequenceInsert":
        node.take(draw.tensor(dtype, draw.shape(0, 2)))
    count = len(items.tensors)
    position = np.array(draw.int(-count - 1, count + 1), draw.pick("int32", "int64"))
    node.take(node.optional(position, 1 if node.op == "SequenceAt" else 0.7))


@family.generator("SequenceConstruct SequenceEmpty")
def sequence_construct(node, draw):
    dtype = node.dtype()
    node.take(*(draw.tensor(dtype, draw.shape(0, 2)) for _ in range(draw.int(1, 4))))
    node.maybe(dtype=type_number(dtype))
    node.gives_tensors = False


@family.generator("ConcatFromSequence")
def concat_from_sequence(node, draw):
    dtype, shape = node.dtype("S"), draw.shape(1, 3)
    node.flags("new_axis")
    node.set(axis=draw.axis(len(shape) + node.get("new_axis", 0)))
    tensors = []
    for _ in range(draw.dim(high=4)):
        if not node.get("new_axis"):
            shape[node.get("axis") % len(shape)] = draw.dim()
        tensors.append(draw.tensor(dtype, draw.spoil(shape)))
    node.take(Sequence(dtype, tensors))


@family.generator("SplitToSequence")
def split_to_sequence(node, draw):
    shape = draw.shape(1)
    node.maybe(axis=draw.axis(len(shape)), keepdims=draw.pick(0, 0, 1))
    size = shape[node.get("axis", 0) % len(shape)]
    sizes = draw.pick(1, draw.int(0, 4), partition(draw, size, draw.int(1, 3)))
    sizes = node.optional(np.array(sizes, node.dtype("I")), 0.75)
    node.take(draw.tensor(node.dtype("T"), shape, -99, 99), sizes)
    node.gives_tensors = False


@family.generator("Optional OptionalGetElement OptionalHasElement")
def optional(node, draw):
    dtype = node.dtype()
    value = draw.pick(draw.tensor(dtype, draw.shape()), sequence(draw, dtype))
    node.gives_tensors = False
    if node.op != "Optional":
        is_plain = node.opset >= 18 and draw.chance(0.3)
        node.take(value if is_plain else Optional(value, draw.chance(0.7)))
    elif draw.chance(0.7):
        node.take(value)
    else:
        node.set(type=declare(value))


@formula
def scanned(node, *inputs):
    """What the body of scan() computes."""

    def run(state, sequences, directions):
        require(len({len(x) for x in sequences}) == 1)
        sequences = [x[::-1] if back else x for x, back in zip(sequences, directions)]
        rows = np.zeros(sequences[0].shape)
        for i in range(len(rows)):
            rows[i], state = (
                state - sequences[0][i],
                state + sum(x[i] for x in sequences),
            )
        return state, rows

    if node.opset > 8:
        axes = node.get("scan_input_axes", [0, 0])
        sequences = [np.moveaxis(x, axis, 0) for x, axis in zip(inputs[1:], axes)]
        state, rows = run(
            inputs[0], sequences, node.get("scan_input_directions", [0, 0])
        )
        rows = rows[::-1] if node.get("scan_output_directions") == [1] else rows
        return [state, np.moveaxis(rows, 0, node.get("scan_output_axes", [0])[0])]
    lengths, states, *sequences = inputs
    rows = np.zeros_like(sequences[0])
    lengths = np.full(len(rows), rows.shape[1]) if lengths is None else lengths
    require(
        lengths.shape == rows.shape[:1]
        and all(x.shape == rows.shape for x in sequences)
    )
    for i, length in enumerate(lengths):
        require(0 <= length <= rows.shape[1])
        used = [x[i, :length] for x in sequences]
        states[i], rows[i, :length] = run(
            states[i], used, node.get("directions", [0, 0])
        )
    return [np.float32(states), np.float32(rows)]


def shapes_differ(node):
    """Whether the tensors to join differ anywhere but along the axis."""
    shapes = [list(x.shape) for x in node.input(0).tensors]
    for shape in shapes if not node.get("new_axis") else []:
        shape[node.get("axis") % len(shape)] = 0
    return any(shape != shapes[0] for shape in shapes)


def splits_by_more_than_one(node, _):
    sizes = node.input(1)
    return node.get("keepdims") == 0 and np.ndim(sizes) == 0 and sizes not in (None, 1)


family.excuse(
    "Scan",
    "the peer cannot scan for no steps",
    lambda _, theirs: (
        crashed(theirs) or says(theirs, "Dimension 0 is 0", "sequence_lens")
    ),
    scanned,
)
family.invalid("ConcatFromSequence", "an empty tensor of another shape", shapes_differ)
family.invalid(
    "SequenceMap",
    "sequences of different lengths",
    lambda node: (
        len({len(x.tensors) for x in node.inputs if isinstance(x, Sequence)}) > 1
    ),
)
family.excuse(
    "SplitToSequence",
    "the peer obeys keepdims for a scalar split other than 1, which ONNX says to ignore",
    splits_by_more_than_one,
    rewritten(lambda node: changed(node, keepdims=1)),
)
