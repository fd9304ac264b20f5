"""Attention and rotary position embeddings."""

import numpy as np

from tests.differential.onnx.family import Family, formula, require, says

family = Family()


def by_head(draw, dtype, shape, is_joined):
    """A tensor [batch, heads, time, size], or its form with the heads joined."""
    batch, heads, time, size = shape
    shape = [batch, time, heads * size] if is_joined else shape
    return draw.tensor(dtype, draw.spoil(shape, 0.02), -2, 2, special=0)


def mask(node, draw, dtype, shape):
    if draw.chance(0.4):
        shape = [1 if draw.chance(0.3) else dim for dim in shape]
    shape = draw.spoil(shape[draw.int(0, 2) :])
    if node.opset >= 24 and draw.chance(0.15):
        shape[-1] = draw.int(min(1, shape[-1]), shape[-1])
    is_seen = draw.tensor("bool", shape)
    if draw.chance():
        return is_seen
    hidden = draw.pick(-np.inf, -30, 0)
    return np.where(is_seen, draw.tensor(dtype, shape, special=0), hidden).astype(dtype)


@family.generator("Attention")
def attention(node, draw):
    dtype, is_joined = node.dtype("T1"), draw.chance()
    batch, groups, queries, keys = (draw.int(1, 3) for _ in range(4))
    heads, size, value_size = groups * draw.int(1, 2), draw.int(1, 5), draw.int(1, 5)
    if is_joined or draw.chance(0.2):
        node.set(q_num_heads=heads, kv_num_heads=groups)
    node.flags("is_causal")
    node.maybe(scale=draw.float(0.1, 1), qk_matmul_output_mode=draw.int(0, 3))
    if draw.chance(0.25):
        node.set(softcap=draw.float(0.5, 3))
    past = draw.int(0, 3) if draw.chance(0.35) else None
    total = keys + (past or 0)
    node.take(
        by_head(draw, dtype, [batch, heads, queries, size], is_joined),
        by_head(draw, dtype, [batch, groups, keys, size], is_joined),
        by_head(draw, dtype, [batch, groups, keys, value_size], is_joined),
        node.optional(mask(node, draw, dtype, [batch, heads, queries, total])),
    )
    if past is None:
        filled = draw.indices(draw.spoil([batch]), keys + 1, negative=False)
        node.take(None, None, node.optional(filled))
        node.outputs = draw.pick(["y0"], ["y0"], ["y0", "", "", "y3"])
    else:
        for last in (size, value_size):
            node.take(by_head(draw, dtype, [batch, groups, past, last], False))
        node.give(draw.int(3, 4))


@family.generator("RotaryEmbedding")
def rotary(node, draw):
    dtype, is_joined = node.dtype("T"), draw.chance()
    batch, heads, time, pairs = (
        draw.dim(high=3),
        draw.int(1, 3),
        draw.dim(high=4),
        draw.int(1, 4),
    )
    node.take(by_head(draw, dtype, [batch, heads, time, 2 * pairs], is_joined))
    if is_joined or draw.chance():
        node.set(num_heads=heads)
    node.flags("interleaved")
    node.maybe(rotary_embedding_dim=2 * draw.int(0, pairs + draw.chance(0.1)))
    pairs = node.get("rotary_embedding_dim", 0) // 2 or pairs
    positions = node.optional(
        draw.indices(draw.spoil([batch, time]), 6, negative=False)
    )
    table = draw.spoil([batch, time, pairs] if positions is None else [6, pairs])
    node.take(*(draw.tensor(dtype, table, -1, 1, special=0) for _ in "cs"), positions)


def heads_first(x, count):
    if x.ndim == 4:
        return x
    return x.reshape(*x.shape[:2], count, x.shape[2] // count).swapaxes(1, 2)


def attend(node, q, k, v, mask=None, past_k=None, past_v=None, filled=None):
    """The outputs by ONNX's definition as corrected after 1.22, and which keys are seen."""
    is_joined = q.ndim == 3
    q = heads_first(q, node.get("q_num_heads"))
    k, v = (heads_first(x, node.get("kv_num_heads")) for x in (k, v))
    require(k.shape[:3] == v.shape[:3] and len(q) == len(k) and k.shape[1])
    offset = 0
    if past_k is not None:
        offset = past_k.shape[2]
        k, v = np.concatenate([past_k, k], 2), np.concatenate([past_v, v], 2)
    require(q.shape[1] % k.shape[1] == 0)
    all_k, all_v = (np.repeat(x, q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ all_k.swapaxes(2, 3) * node.get("scale", 1 / np.sqrt(q.shape[3]))
    cap = node.get("softcap")
    capped = cap * np.tanh(scores / cap) if cap else scores

    bias, keys = np.zeros_like(scores), np.arange(k.shape[2])
    if mask is not None:
        mask = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
        if node.opset >= 24:
            pads = [(0, 0)] * (mask.ndim - 1) + [
                (0, max(0, len(keys) - mask.shape[-1]))
            ]
            mask = np.pad(mask, pads, constant_values=-np.inf)
        bias += mask
    if filled is not None:
        require(
            filled.shape == q.shape[:1]
            and ((0 <= filled) & (filled <= len(keys))).all()
        )
        filled = filled.reshape(-1, 1, 1, 1)
        bias, offset = np.where(keys < filled, bias, -np.inf), filled - q.shape[2]
    if node.get("is_causal"):
        bias = np.where(keys <= np.arange(q.shape[2])[:, None] + offset, bias, -np.inf)
    masked, is_seen = capped + bias, bias > -np.inf
    weights = np.exp(masked - masked.max(-1, keepdims=True, initial=-np.inf))
    weights = np.where(is_seen, weights / weights.sum(-1, keepdims=True), 0)
    y = weights @ all_v
    if is_joined:
        y = y.swapaxes(1, 2).reshape(len(y), y.shape[2], y.shape[1] * y.shape[3])
    stage = [scores, capped, masked, weights][node.get("qk_matmul_output_mode", 0)]
    return [y, k, v, stage], is_seen


by_definition = formula(lambda *arguments: attend(*arguments)[0])


def has_blind_query(node, _):
    return not attend(node, *node.inputs)[1].any(-1).all()


def is_invalid(node):
    try:
        attend(node, *node.inputs)
    except ValueError:
        return True
    return False


def attention_excuse(reason, when):
    family.excuse(
        "Attention",
        reason,
        lambda node, theirs: not is_invalid(node) and when(node, theirs),
        by_definition,
    )


family.invalid("Attention", "every input of a wrong shape", is_invalid)
attention_excuse(
    "for a query that sees no key, the peer predates the correction to zeros",
    has_blind_query,
)
attention_excuse(
    "the peer predates the correction that aligns causal queries with a filled cache",
    lambda node, _: node.get("is_causal") and node.input(6) is not None,
)
attention_excuse(
    "without a cache, the peer lets a single causal query see every key",
    lambda node, _: node.get("is_causal") and node.input(0).shape[-2] == 1,
)
attention_excuse(
    "the peer does not broadcast or pad the last two axes of a mask",
    lambda node, theirs: says(theirs, "attn_mask"),
)
attention_excuse(
    "the peer predates ONNX 1.22, which applies the soft cap before the mask",
    lambda node, _: node.get("softcap") or node.get("qk_matmul_output_mode") == 1,
)
attention_excuse(
    "in float64 the peer scales in float32, and takes q_num_heads to mean rank 3",
    lambda node, _: node.input(0).dtype == np.float64,
)
family.invalid(
    "RotaryEmbedding",
    "a head of odd size",
    lambda node: not node.get("rotary_embedding_dim") and node.input(0).shape[-1] % 2,
)
