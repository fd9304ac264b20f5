// Attention and rotary position embeddings.

#include <limits>

#include "compiler/onnx/node.h"

namespace mlrt::internal::onnx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// Whether `x` is [batch, time, heads * size] and not [batch, heads, time,
// size]. Where its rank is unknown, the attribute that only the first form
// needs tells.
bool HasJoinedHeads(Node& node, Expr x, std::string_view heads) {
  return x.rank() < 0 ? node.Int(heads, 0) != 0 : x.rank() == 3;
}

// [batch, time, heads * size] to [batch, time, heads, size].
Expr SeparateHeads(Node& node, Expr x, std::string_view heads) {
  if (node.Int(heads) < 1) node.Fail(absl::StrCat(heads, " must be positive"));
  const Expr count = node.Int64(node.Int(heads));
  return Reshape(WithRank(x, 3),
                 Vector({Dim(x, 0), Dim(x, 1), count, Dim(x, 2) / count}));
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

Expr ApplyMasks(Node& node, Expr scores, Expr past_length) {
  const Expr length = Dim(scores, 3);
  if (Expr mask = node.optional_input(3)) {
    mask = mask.dtype() == DType::kBool
               ? Op("where", {mask, scores.Like(0), kMasked})
               : Cast(mask, scores.dtype());
    const Expr missing = Op("max", {length - Dim(mask, -1), 0});
    scores = scores + Op("pad", {mask, Vector({0, missing}), mask.Like(kMasked),
                                 Ints{-1}});
  }
  if (node.Flag("is_causal")) {
    const Expr latest = Unsqueeze(Iota(Dim(scores, 2)) + past_length, 1);
    scores = Op("where",
                {Op("less_equal", {Iota(length), latest}), scores, kMasked});
  }
  if (const Expr lengths = node.optional_input(6)) {
    const Expr is_real =
        Op("less", {Iota(length), Reshape(lengths, Ints{-1, 1, 1, 1})});
    scores = Op("where", {is_real, scores, kMasked});
  }
  return scores;
}

void LowerAttention(Node& node) {
  const Expr query = node.input(0);
  const bool is_joined = HasJoinedHeads(node, query, "q_num_heads");
  const auto by_head = [&](Expr x, std::string_view heads) {
    return is_joined ? Transpose(SeparateHeads(node, x, heads), {0, 2, 1, 3})
                     : WithRank(x, 4);
  };
  const Expr q = by_head(query, "q_num_heads");
  Expr k = by_head(node.input(1), "kv_num_heads");
  Expr v = by_head(node.input(2), "kv_num_heads");
  const Expr past_k = node.optional_input(4);
  const Expr past_length = past_k ? Dim(past_k, 2) : node.Int64(0);
  if (past_k) {
    k = Concat({past_k, k}, 2);
    v = Concat({node.input(5), v}, 2);
  }

  const Expr scale = node.Has("scale")
                         ? q.Like(node.Float("scale", 1))
                         : 1 / Op("sqrt", {Cast(Dim(q, 3), q.dtype())});
  const Expr scores = GroupedProduct(q * scale, k, true);
  const double cap = node.Float("softcap", 0);
  const Expr capped = cap > 0 ? Op("tanh", {scores / cap}) * cap : scores;
  const Expr masked = ApplyMasks(node, capped, past_length);
  const bool is_f64 =
      node.ElementType("softmax_precision", q.dtype()) == DType::kF64;
  const Expr weights =
      Op("softmax", {is_f64 ? Cast(masked, DType::kF64) : masked});
  const Expr y = GroupedProduct(Cast(weights, v.dtype()), v, false);

  const Expr stages[] = {scores, capped, masked, weights};
  node.SetOutput(0, is_joined ? JoinHeads(Transpose(y, {0, 2, 1, 3})) : y,
                 node.source_dtype(0));
  node.SetOutput(1, k, node.source_dtype(1));
  node.SetOutput(2, v, node.source_dtype(2));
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

void LowerRotaryEmbedding(Node& node) {
  const Expr input = node.input(0);
  const bool is_joined = HasJoinedHeads(node, input, "num_heads");
  const Expr x =
      is_joined ? SeparateHeads(node, input, "num_heads") : WithRank(input, 4);
  const Expr positions = node.optional_input(3);
  const auto table = [&](int i) {
    const Expr by_time =
        positions ? Gather(node.input(i), positions) : node.input(i);
    return Unsqueeze(WithRank(by_time, 3), is_joined ? 2 : 1);
  };
  const int64_t width = node.Int("rotary_embedding_dim", 0);
  const Expr turned = width == 0 ? x : Slice(x, 3, 0, node.Int64(width));
  Expr y = Rotate(turned, table(1), table(2), node.Flag("interleaved"));
  if (width != 0) y = Concat({y, Slice(x, 3, node.Int64(width), kToTheEnd)}, 3);
  node.Return(is_joined ? JoinHeads(y) : y);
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
