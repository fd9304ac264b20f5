// What the ops that only move data have in common.

#ifndef MLRT_KERNELS_COMMON_MOVE_RULES_H_
#define MLRT_KERNELS_COMMON_MOVE_RULES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "runtime/op/kernel.h"
#include "runtime/op/rule_context.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// Element `index` of an integer tensor. A u64 that does not fit becomes the
// largest i64, so that it never passes for a negative index.
inline int64_t IndexAt(const Value& tensor, int64_t index = 0) {
  if (tensor.dtype() == DType::kI64) [[likely]] {
    return tensor.data<int64_t>()[index];
  }
  const int64_t element = tensor.IntAt(index);
  return element < 0 && tensor.dtype() == DType::kU64 ? INT64_MAX : element;
}

// What a `shapes` rule knows of an operand that is an integer or a vector of
// them.
struct IntList {
  static absl::StatusOr<IntList> Of(const RuleContext& context, int operand);
  // The same for one that has at most an entry for each axis.
  static absl::StatusOr<IntList> PerAxis(const RuleContext& context,
                                         int operand);

  bool is_known() const { return value != nullptr; }
  int64_t operator[](int64_t i) const { return IndexAt(*value, i); }

  int64_t size = kUnknownDim;
  const Value* value = nullptr;
};

// Distinct axes of a tensor, none of them negative.
class AxisList {
 public:
  // `axes` must be known.
  static absl::StatusOr<AxisList> From(const IntList& axes, int rank);
  // The axes 0 to `count` - 1.
  static absl::StatusOr<AxisList> Leading(int64_t count, int rank);

  absl::Status Add(int64_t axis, int rank);
  int size() const { return size_; }
  int operator[](int i) const { return axes_[i]; }
  bool contains(int axis) const { return (mask_ >> axis & 1) != 0; }

 private:
  uint8_t axes_[kMaxRank] = {};
  int size_ = 0;
  uint32_t mask_ = 0;
};

// The `types` rule of an op that takes a tensor and then integers, and whose
// results are tensors of the first one's element type.
absl::Status TensorThenIntegers(RuleContext& context);

// An error if the operand cannot be a tensor of exactly one element.
absl::Status ExpectOneElement(const RuleContext& context, int operand);

// The attribute "axis", for a tensor of that rank.
absl::StatusOr<int> AxisAttribute(const RuleContext& context, int rank);

// Adds to `shape` what `other` knows. Returns false if no tensor fits both.
[[nodiscard]] bool Refine(Shape& shape, const Shape& other);

// The bytes in dimensions `first` and up of a tensor with a static shape.
inline int64_t BytesFrom(const Type& tensor, int first) {
  return tensor.shape.Product(first, tensor.shape.rank()) *
         static_cast<int64_t>(SizeOf(tensor.dtype));
}

// Binds the kernel for a result that holds all the bytes of operand 0.
absl::Status PrepareSameBytes(PrepareContext& context);

// Moves operand 0 to result 0 if it is the last use, and shares it otherwise.
// The other operands stay readable, even if one is the same register.
inline Value& PassOnFirstOperand(KernelCall& call, int num_operands) {
  for (int i = 1; i < num_operands; ++i) {
    if (&call.operand(i) == &call.operand(0)) {
      return call.result() = call.operand(0);
    }
  }
  return call.result() = call.Take(0);
}

// Values for OpDef::cost and OpDef::may_fail.
double CostOfCopying(int64_t bytes);
double CostOfNothing(const RuleContext& context);
double CostOfWritingResult(const RuleContext& context);
double CostOfSameBytes(const RuleContext& context);
bool MayAlwaysFail(const RuleContext& context);

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_COMMON_MOVE_RULES_H_
