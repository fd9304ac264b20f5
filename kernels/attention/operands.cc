#include "kernels/attention/operands.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "runtime/base/status.h"

namespace mlrt::internal::attention {
namespace {

bool Differ(int64_t a, int64_t b) {
  return a != b && a != kUnknownDim && b != kUnknownDim;
}

absl::Status CheckCount(int64_t count, int64_t stored) {
  if (count >= 0 && count <= stored) return absl::OkStatus();
  return Invalid("there are not ", count, " keys and values");
}

absl::Status CheckValues(int64_t keys, int64_t values) {
  if (!Differ(keys, values)) return absl::OkStatus();
  return Invalid("there are ", keys, " keys, but ", values, " values");
}

// How many heads the keys or the values stand for.
absl::StatusOr<int64_t> HeadsServed(const RuleContext& context, int64_t own,
                                    int64_t of_queries) {
  const int64_t group = context.Int("group");
  if (own == kUnknownDim) return own;
  if (group > 0) {
    if (own > kMaxElements / group) return Invalid("there are too many heads");
    return own * group;
  }
  if (of_queries != kUnknownDim && of_queries != own &&
      (own == 0 || of_queries % own != 0))
    return Invalid(of_queries, " heads do not form ", own, " equal groups");
  return of_queries;
}

}  // namespace

bool HasTimeFirst(const RuleContext& context, Operand operand) {
  const int bit = operand == kResult ? 3 : operand;
  return (operand <= kValues || operand == kResult) &&
         (context.Int("time_first") >> bit & 1) != 0;
}

Shape StoredShape(const RuleContext& context, Operand operand) {
  if (operand != kResult && operand >= context.num_operands())
    return {1, 1, 1, operand == kSpans ? 2 : 1};
  Shape shape =
      operand == kResult ? context.result().shape : context.shape(operand);
  if (!shape.has_rank()) return Shape::OfRank(4);
  if (operand == kSpans) return shape.WithAxis(1, 1);
  if (const int rank = shape.rank(); rank < 4) {
    Shape padded = {1, 1, 1, 1};
    for (int axis = 0; axis < rank; ++axis)
      padded[4 - rank + axis] = shape[axis];
    return padded;
  }
  if (HasTimeFirst(context, operand)) std::swap(shape[1], shape[2]);
  return shape;
}

namespace {

// How many of the keys or values count, if the op is told.
std::optional<int64_t> CountOf(const RuleContext& context, Operand operand) {
  const int count = kNumKeys + operand - kKeys;
  if ((operand != kKeys && operand != kValues) ||
      count >= context.num_operands())
    return std::nullopt;
  const Value* const value = context.constant(count);
  return value != nullptr && value->is_scalar() ? value->IntAt(0) : kUnknownDim;
}

}  // namespace

Shape ShapeByHead(const RuleContext& context, Operand operand) {
  Shape shape = StoredShape(context, operand);
  shape[2] = CountOf(context, operand).value_or(shape[2]);
  return shape;
}

absl::StatusOr<Sizes> Sizes::Of(const RuleContext& context) {
  for (int i = kNumKeys; i < context.num_operands(); ++i) {
    const Value* const count = context.constant(i);
    MLRT_RETURN_IF_ERROR(
        context.Expect(context.shape(i).rank() <= 0, i, "a scalar"));
    if (count == nullptr) continue;
    const int64_t stored =
        StoredShape(context, i == kNumKeys ? kKeys : kValues)[2];
    MLRT_RETURN_IF_ERROR(
        CheckCount(count->IntAt(0), stored < 0 ? kMaxElements : stored));
  }
  for (int i = 0; i < std::min<int>(context.num_operands(), kNumKeys); ++i) {
    const int rank = context.shape(i).rank();
    const bool is_mask = i == kBias || i == kVisible;
    MLRT_RETURN_IF_ERROR(context.Expect(
        rank < 0 || (is_mask ? rank <= 4 : rank == (i == kSpans ? 3 : 4)), i,
        is_mask       ? "of rank 4 or less"
        : i == kSpans ? "of rank 3"
                      : "of rank 4"));
  }
  const Shape q = ShapeByHead(context, kQueries);
  const Shape k = ShapeByHead(context, kKeys);
  const Shape v = ShapeByHead(context, kValues);
  const Shape spans = ShapeByHead(context, kSpans);
  if (Differ(q[3], k[3]))
    return Invalid("queries of size ", q[3], " do not suit keys of size ",
                   k[3]);
  MLRT_RETURN_IF_ERROR(context.Expect(!Differ(spans[3], 2), kSpans, "pairs"));
  MLRT_ASSIGN_OR_RETURN(const int64_t key_heads,
                        HeadsServed(context, k[1], q[1]));
  MLRT_ASSIGN_OR_RETURN(const int64_t value_heads,
                        HeadsServed(context, v[1], q[1]));
  Shape scores = {q[0], q[1], q[2], 1};
  for (const Shape& other :
       {Shape{k[0], key_heads, 1, k[2]}, ShapeByHead(context, kBias),
        ShapeByHead(context, kVisible), Shape{spans[0], 1, spans[2], 1},
        Shape{v[0], value_heads, 1, 1}}) {
    MLRT_ASSIGN_OR_RETURN(scores, Broadcast(scores, other));
  }
  MLRT_RETURN_IF_ERROR(CheckValues(scores[3], v[2]));
  return Sizes{scores[0],
               scores[1],
               scores[2],
               std::max(scores[3], v[2]),
               std::max(q[3], k[3]),
               v[3]};
}

Counts::Counts(const RuleContext& context)
    : num_operands_(context.num_operands()),
      stored_{StoredShape(context, kKeys)[2], StoredShape(context, kValues)[2]},
      in_masks_(StoredShape(context, kBias)[3]) {
  if (in_masks_ == 1) in_masks_ = StoredShape(context, kVisible)[3];
}

absl::StatusOr<Counts::Keys> Counts::Read(const KernelCall& call) const {
  int64_t counts[] = {stored_[0], stored_[1]};
  for (int i = 0; kNumKeys + i < num_operands_; ++i) {
    counts[i] = *call.in<int64_t>(kNumKeys + i);
    MLRT_RETURN_IF_ERROR(CheckCount(counts[i], stored_[i]));
  }
  const int64_t scores = counts[0] == 1 ? in_masks_ : counts[0];
  if (in_masks_ != 1 && in_masks_ != scores)
    return Invalid("there are ", scores, " keys, but a mask has ", in_masks_);
  MLRT_RETURN_IF_ERROR(CheckValues(scores, counts[1]));
  return Keys{scores, counts[0] == 1};
}

Steps::Steps(const RuleContext& context, Operand operand, int64_t all_heads) {
  const Shape shape = StoredShape(context, operand);
  const Shape counted = ShapeByHead(context, operand);
  const bool has_time_first = HasTimeFirst(context, operand);
  const auto step = [&](int axis, int64_t distance) {
    return counted[axis] == 1 ? 0 : distance;
  };
  per_element = step(3, 1);
  per_time = step(2, shape[3] * (has_time_first ? shape[1] : 1));
  per_head = step(1, shape[3] * (has_time_first ? 1 : shape[2]));
  per_sample = step(0, shape.Product(1, 4));
  group = all_heads / shape[1];
}

}  // namespace mlrt::internal::attention
