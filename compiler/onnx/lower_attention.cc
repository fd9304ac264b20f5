// Attention and rotary position embeddings.

#include <limits>

#include "compiler/compose/checks.h"
#include "compiler/onnx/node.h"

namespace mlrt::internal::onnx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// Whether `x` is [batch, time, heads * size] and not [batch, heads, time,
// size]. The first form needs the attribute `heads`, and the second allows it.
Expr HasJoinedHeads(Node& node, Expr x, std::string_view heads) {
  if (x.rank() >= 0) return node.Constant(Value::Of(x.rank() == 3));
  if (node.Int(heads, 0) == 0) return node.Constant(Value::Of(false));
  return SameSize(Rank(x), node.Int64(3));
}

// [batch, time, heads * size] to [batch, time, heads, size].
Expr SeparateHeads(Node& node, Expr x, std::string_view heads) {
  if (node.Int(heads) < 1) node.Fail(absl::StrCat(heads, " must be positive"));
  const Expr count = node.Int64(node.Int(heads));
  x = WithRank(x, 3);
  return Reshape(x, Vector({Dim(x, 0), Dim(x, 1), count, Dim(x, 2) / count}));
}

Expr JoinHeads(Expr x) {
  return Reshape(x, Vector({Dim(x, 0), Dim(x, 1), Dim(x, 2) * Dim(x, 3)}));
}

// Multiplies each head of `x` by its group's head of `shared`. A group's heads
// become the rows of one matrix, so the keys and values are never repeated.
Expr GroupedProduct(Expr x, Expr shared, bool transpose) {
  const Attributes attributes = {{"transpose_b", int64_t{transpose}}};
  const Expr heads = Dim(x, 1);
  const Expr groups = Dim(shared, 1);
  if (SameSize(heads, groups).is_constant_bool(true)) {
    return Op("matmul", {x, shared}, attributes);
  }
  const Expr rows = Reshape(
      x, Vector({Dim(x, 0), groups, heads / groups * Dim(x, 2), Dim(x, 3)}));
  const Expr product = Op("matmul", {rows, shared}, attributes);
  return Reshape(product,
                 Vector({Dim(x, 0), heads, Dim(x, 2), Dim(product, 3)}));
}

// Input 3 as what to add to the scores. It may be absent.
Expr ReadMask(Node& node, Expr scores) {
  Expr mask = node.optional_input(3);
  if (!mask) return mask;
  mask = mask.dtype() == DType::kBool
             ? Op("where", {mask, scores.Like(0), kMasked})
             : Cast(mask, scores.dtype());
  // Until opset 24, a last axis of length 1 broadcasts like any other.
  if (node.opset() >= 24) {
    const Expr missing = Op("max", {Dim(scores, 3) - Dim(mask, -1), 0});
    mask =
        Op("pad", {mask, Vector({0, missing}), mask.Like(kMasked), Ints{-1}});
  }
  return BroadcastingTo(mask, scores, "attn_mask");
}

// Which keys a query may see for their places alone. If absent, it sees all.
Expr KeysInSight(Node& node, Expr scores, Expr past_length) {
  const Expr queries = Dim(scores, 2);
  const Expr keys = Dim(scores, 3);
  Expr filled = node.optional_input(6);
  if (filled) {
    constexpr std::string_view kName = "nonpad_kv_seqlen";
    filled = WithDims(filled, {Dim(scores, 0)}, kName);
    filled =
        Op("unsqueeze", {WithinRange(filled, 0, keys, kName), Ints{1, 2, 3}});
  }
  if (!node.Flag("is_causal"))
    return filled ? Op("less", {Iota(keys), filled}) : Expr();
  // The queries are those of the newest keys in a cache.
  Expr own_keys = Unsqueeze(Iota(queries), 1);
  if (filled) {
    own_keys = own_keys + (filled - queries);
  } else if (past_length) {
    own_keys = own_keys + past_length;
  }
  return Op("less_equal", {Iota(keys), own_keys});
}

Expr HideKeys(Expr x, Expr in_sight) {
  return in_sight ? Op("where", {in_sight, x, kMasked}) : x;
}

// Zeroes the rows of `x` whose queries see no key, where softmax gave NaN.
Expr ZeroBlindRows(Node& node, Expr x, Expr mask, Expr in_sight) {
  // Causality alone leaves each query the first key.
  if (!mask && !node.optional_input(6)) return x;
  const Expr best =
      Op("reduce_max", {HideKeys(mask ? mask : x.Like(0), in_sight), Ints{-1}},
         {{"keep_dims", 1}});
  return Op("where", {Op("equal", {best, kMasked}), 0, x});
}

void LowerAttention(Node& node) {
  const Expr is_joined = HasJoinedHeads(node, node.input(0), "q_num_heads");
  const auto by_head = [&](int i, std::string_view heads) {
    const Expr x = node.input(i);
    return Choose(
        is_joined,
        [&] { return Transpose(SeparateHeads(node, x, heads), {0, 2, 1, 3}); },
        [&] { return WithRank(x, 4); });
  };
  const Expr q = by_head(0, "q_num_heads");
  Expr k = by_head(1, "kv_num_heads");
  Expr v = by_head(2, "kv_num_heads");
  k = WithDims(k, {Dim(q, 0), {}, {}, {}}, "K");
  v = WithDims(v, {Dim(q, 0), Dim(k, 1), Dim(k, 2), {}}, "V");
  Expr past_length;
  if (const Expr past_k = node.optional_input(4)) {
    past_length = Dim(past_k, 2);
    k = Concat({past_k, k}, 2);
    v = Concat({node.input(5), v}, 2);
  }

  const Expr scale = node.Has("scale")
                         ? q.Like(node.Float("scale", 1))
                         : 1 / Op("sqrt", {Cast(Dim(q, 3), q.dtype())});
  const Expr scores = GroupedProduct(q * scale, k, true);
  const double cap = node.Float("softcap", 0);
  const Expr capped = cap > 0 ? Op("tanh", {scores / cap}) * cap : scores;
  const Expr mask = ReadMask(node, capped);
  const Expr in_sight = KeysInSight(node, capped, past_length);
  const Expr masked = HideKeys(mask ? capped + mask : capped, in_sight);
  const bool is_f64 =
      node.ElementType("softmax_precision", q.dtype()) == DType::kF64;
  const Expr weights =
      Op("softmax", {is_f64 ? Cast(masked, DType::kF64) : masked});
  const Expr y = ZeroBlindRows(
      node, GroupedProduct(Cast(weights, v.dtype()), v, false), mask, in_sight);

  node.SetOutput(
      0,
      Choose(
          is_joined, [&] { return JoinHeads(Transpose(y, {0, 2, 1, 3})); },
          [&] { return y; }),
      node.source_dtype(0));
  node.SetOutput(1, k, node.source_dtype(1));
  node.SetOutput(2, v, node.source_dtype(2));
  if (!node.wants_output(3)) return;
  const Expr stages[] = {scores, capped, masked,
                         ZeroBlindRows(node, weights, mask, in_sight)};
  node.SetOutput(3, stages[node.Int("qk_matmul_output_mode", 0)],
                 node.source_dtype(0));
}

// Turns each pair of elements on the last axis of `x` by its angle.
Expr Rotate(Expr x, Expr cos, Expr sin, bool is_interleaved) {
  const Exprs pair = is_interleaved ? Exprs{Slice(x, 3, 0, kToTheEnd, 2),
                                            Slice(x, 3, 1, kToTheEnd, 2)}
                                    : Split(x, 2, 3);
  const Expr real = cos * pair[0] - sin * pair[1];
  const Expr imaginary = sin * pair[0] + cos * pair[1];
  if (!is_interleaved) return Concat({real, imaginary}, 3);
  return Reshape(Concat({Unsqueeze(real, 4), Unsqueeze(imaginary, 4)}, 4),
                 ShapeOf(x));
}

// `x` has rank 4, with its heads along axis 1 or 2 and time along the other.
Expr Embed(Node& node, Expr x, int64_t head_axis) {
  const int64_t width = node.Int("rotary_embedding_dim", 0);
  const Expr size = width == 0 ? Dim(x, 3) : node.Int64(width);
  const Exprs dims = {Dim(x, 0), Dim(x, 3 - head_axis), size / 2};
  Expr positions = node.optional_input(3);
  if (positions)
    positions = WithDims(positions, {dims[0], dims[1]}, "position_ids");
  const auto table = [&](int i, std::string_view name) {
    const Expr by_time =
        positions ? Op("gather", {node.input(i), positions}, {{"negative", 0}})
                  : node.input(i);
    return Unsqueeze(WithDims(by_time, dims, name), head_axis);
  };
  const Expr turned =
      Require(width == 0 ? x : Slice(x, 3, 0, size),
              Op("and", {Op("less_equal", {size, Dim(x, 3)}),
                         Op("equal", {dims[2] * 2, size})}),
              "the part to rotate is odd in size, or is larger than a head");
  const Expr cos = table(1, "cos_cache");
  const Expr y =
      Rotate(turned, cos, table(2, "sin_cache"), node.Flag("interleaved"));
  return width == 0 ? y : Concat({y, Slice(x, 3, size, kToTheEnd)}, 3);
}

void LowerRotaryEmbedding(Node& node) {
  const Expr x = node.input(0);
  node.Return(Choose(
      HasJoinedHeads(node, x, "num_heads"),
      [&] {
        return JoinHeads(Embed(node, SeparateHeads(node, x, "num_heads"), 2));
      },
      [&] { return Embed(node, WithRank(x, 4), 1); }));
}

constexpr Lowering kLowerings[] = {
    {"Attention", 23, LowerAttention,
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale "
     "softcap softmax_precision=TYPE"},
    {"RotaryEmbedding", 23, LowerRotaryEmbedding,
     "interleaved num_heads rotary_embedding_dim"},
};

}  // namespace

absl::Span<const Lowering> AttentionLowerings() { return kLowerings; }

}  // namespace mlrt::internal::onnx
