"""LSTM, GRU and RNN."""

import numpy as np

from tests.differential.onnx.family import Family, changed
from tests.differential.onnx.ops_norm import roughly
from tests.differential.onnx.peer import run_onnxruntime
from tests.differential.outcomes import failed

family = Family()

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
# How many of alpha and beta each takes.
ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"], 0),
    **dict.fromkeys(["LeakyRelu", "ThresholdedRelu", "Elu"], 1),
    **dict.fromkeys(["Affine", "ScaledTanh", "HardSigmoid"], 2),
}


def activations(node, draw, count):
    names = [draw.pick(*ACTIVATIONS) for _ in range(count)]
    node.set(activations=names)
    for place, attribute in enumerate(["activation_alpha", "activation_beta"]):
        if values := [draw.float(0.1, 0.9) for x in names if ACTIVATIONS[x] > place]:
            node.set(**{attribute: values})


@family.generator("GRU LSTM RNN")
def recurrent(node, draw):
    dtype = node.dtype("T")
    steps, batch, width, hidden = (
        draw.dim(high=4),
        draw.dim(high=3),
        draw.dim(1),
        draw.dim(1, 4),
    )
    node.set(hidden_size=draw.spoil([hidden], 0.02 * bool(steps))[0])
    node.maybe(direction=draw.pick("forward", "reverse", "bidirectional"))
    node.flags("input_forget", "linear_before_reset")
    if draw.chance(0.2):
        node.set(clip=draw.float(0.2, 2))
    if draw.chance(0.3):
        node.set(layout=1)
    sides = 2 if node.get("direction") == "bidirectional" else 1
    if draw.chance(0.25):
        activations(node, draw, sides * FUNCTIONS[node.op])

    # Without a step, we do not check what only a step reads.
    wrong = 0.03 if steps else 0

    def tensor(*shape, has_batch=False, wrong=wrong):
        if has_batch and node.get("layout"):
            shape = (shape[1], shape[0], shape[2])
        return draw.tensor(dtype, draw.spoil(shape, wrong), -0.7, 0.7, special=0)

    rows = GATES[node.op] * hidden
    lengths = draw.indices(
        draw.spoil([batch], 2 * wrong), steps + 1, "int32", False, 2 * wrong
    )
    node.take(
        tensor(steps, batch, width, has_batch=True, wrong=0),
        tensor(sides, rows, width),
        tensor(sides, rows, hidden),
        node.optional(tensor(sides, 2 * rows)),
        node.optional(lengths),
        node.optional(tensor(sides, batch, hidden, has_batch=True)),
        node.optional(tensor(sides, batch, hidden, has_batch=True)),
        node.optional(tensor(sides, 3 * hidden), 0.3),
    )
    node.give(draw.int(1, node.schema.max_output))
    if len(node.outputs) > 1 and draw.chance(0.2):
        node.outputs[0] = ""
    node.compare = roughly


def with_time_first(node):
    inputs = [
        x.swapaxes(0, 1).copy() if i in (0, 5, 6) and x is not None else x
        for i, x in enumerate(node.inputs)
    ]
    return changed(node, inputs, layout=0) if node.get("layout") else node


def in_layout(node, outputs):
    if failed(outputs) or not node.get("layout"):
        return outputs
    return [np.moveaxis(y, -2, 0) for y in outputs]


def is_valid(node):
    node = with_time_first(node)
    (steps, batch, width), hidden = node.input(0).shape, node.get("hidden_size")
    sides, rows = (
        1 + (node.get("direction") == "bidirectional"),
        GATES[node.op] * hidden,
    )
    state, lengths = (sides, batch, hidden), node.input(4)
    shapes = [(sides, rows, width), (sides, rows, hidden), (sides, 2 * rows), (batch,)]
    shapes += [state, state, (sides, 3 * hidden)]
    return all(
        x is None or x.shape == it for x, it in zip(node.inputs[1:], shapes)
    ) and (lengths is None or ((0 <= lengths) & (lengths <= steps)).all())


def by_the_peer(case):
    node = case.details.node
    return in_layout(node, run_onnxruntime(case, with_time_first(node)))


def without_steps(case):
    node = with_time_first(case.details.node)
    x, weights = node.input(0), node.input(2)
    zeros = np.zeros([len(weights), x.shape[1], weights.shape[2]], x.dtype)
    states = [node.input(i) if node.input(4) is None else None for i in (5, 6)]
    outputs = [np.zeros([len(x), *zeros.shape], x.dtype)]
    outputs += [zeros if state is None else state for state in states]
    return in_layout(
        case.details.node, [y for y, it in zip(outputs, node.outputs) if it]
    )


family.invalid(
    "GRU LSTM RNN", "every input of a wrong shape", lambda node: not is_valid(node)
)
family.excuse(
    "GRU LSTM RNN",
    "the peer lacks the layout with the batch first",
    lambda node, _: node.get("layout"),
    by_the_peer,
)
family.excuse(
    "GRU LSTM RNN",
    "with no steps or no samples, the peer may crash or lose the initial state",
    lambda node, _: 0 in node.input(0).shape[:2] and is_valid(node),
    without_steps,
)


def with_parameters_by_direction(case):
    node = with_time_first(case.details.node)
    lists = {}
    for place, attribute in enumerate(["activation_alpha", "activation_beta"]):
        values = iter(node.get(attribute, []))
        takes = [ACTIVATIONS[name] > place for name in node.get("activations")]
        lists[attribute] = [next(values) if it else 0.0 for it in takes]
    return in_layout(case.details.node, run_onnxruntime(case, changed(node, **lists)))


family.excuse(
    "RNN",
    "the peer's RNN gives each direction an alpha and a beta, even if it takes none",
    lambda node, _: len(node.get("activations", [])) == 2,
    with_parameters_by_direction,
)
