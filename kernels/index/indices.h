// Checks the indices of a gather or a scatter, and turns them into positions.
// All are checked before any data moves, so the error is always for the first
// bad one.

#ifndef MLRT_KERNELS_INDEX_INDICES_H_
#define MLRT_KERNELS_INDEX_INDICES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "runtime/op/kernel.h"
#include "runtime/op/rule_context.h"
#include "runtime/value/shape.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// How many elements a serial kernel handles between checks for a stop.
inline constexpr int64_t kElementsBetweenStops = int64_t{1} << 16;

// Makes a negative index count from the end, if that is allowed. Returns
// whether the index is in range, and leaves it as it was if not.
inline bool WrapIndex(int64_t& index, int64_t length, bool allow_negative) {
  const int64_t wrapped = index < 0 && allow_negative ? index + length : index;
  if (wrapped < 0 || wrapped >= length) return false;
  index = wrapped;
  return true;
}

[[gnu::cold]] absl::Status IndexOutOfRange(int64_t index, int64_t length);

// What operand 1 of an op indexes: it is a sequence of tuples, each with one
// index for each of `dims`.
struct IndexSpace {
  // One axis of operand 0, with an index in each element of operand 1.
  static IndexSpace OfAxis(const RuleContext& context, int axis,
                           bool allow_negative = true);
  // The axes of operand 0 from `first` on, with tuples along the last axis of
  // operand 1.
  static IndexSpace OfTuples(const RuleContext& context, int first);

  // Whether `indices`, which may be null, are known to be in range.
  bool Contains(const Value* indices) const;

  Shape dims;
  int64_t num_tuples = 0;
  bool allow_negative = true;
};

// For each tuple of indices, its row-major position in the space.
class Positions {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): leaves `few_` untouched.
  Positions() {}
  Positions(const Positions&) = delete;
  Positions& operator=(const Positions&) = delete;

  absl::Status Resolve(KernelCall& call, const IndexSpace& space);
  // For gather_elements and scatter_elements: the position in all of operand 0,
  // where the other axes follow the place of the index in operand 1.
  absl::Status ResolveElements(KernelCall& call, const IndexSpace& space,
                               int axis);

  const int64_t* data() const { return data_; }

 private:
  static constexpr int kFew = 64;

  int64_t few_[kFew];
  Value many_;
  int64_t* data_ = few_;
};

// The shape of what gather_nd takes from operand 0 at the indices in operand 1.
absl::StatusOr<Shape> ShapeAtTuples(const RuleContext& context,
                                    int64_t batch_dims);

// The same for gather_elements.
absl::StatusOr<Shape> ShapeAtElements(const RuleContext& context);

// Values for OpDef::may_fail: for an op with the attribute "axis", and for one
// that takes tuples.
bool AxisIndicesMayFail(const RuleContext& context);
bool TupleIndicesMayFail(const RuleContext& context);

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_INDEX_INDICES_H_
