#include "kernels/list/unset_elements.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime/base/status.h"
#include "runtime/value/list.h"

namespace mlrt::internal {

Shape DeclaredShape(const Value& declared) {
  if (declared.is_scalar() || declared.num_elements() > kMaxRank)
    return Shape::Unranked();
  Shape shape;
  for (int64_t dim : declared.ToInts())
    shape.push_back(std::max(dim, kUnknownDim));
  return shape.is_within_limit() ? shape : Shape::Unranked();
}

Shape ElementShape(const RuleContext& context, int declared) {
  if (!context.type(0).is_vacant) return context.shape(0);
  const Value* constant =
      declared < context.num_operands() ? context.constant(declared) : nullptr;
  return constant != nullptr ? DeclaredShape(*constant) : Shape::Unranked();
}

absl::StatusOr<Shape> UnsetShape(const Value& list, const Value& declared,
                                 const Shape& known, MemoryBudget* budget) {
  Shape shape = DeclaredShape(declared);
  if (!shape.has_rank()) shape = known;
  for (int axis = 0; shape.rank() == known.rank() && axis < shape.rank();
       ++axis) {
    if (shape[axis] == kUnknownDim) shape[axis] = known[axis];
  }
  // The search takes linear time, so it comes last.
  if (shape.is_static() && known.Covers(shape)) return shape;
  for (int64_t i = 0; i < ListSize(list); ++i) {
    MLRT_ASSIGN_OR_RETURN(const Value element, ListGet(list, i, budget));
    if (!element.is_none()) return element.shape();
  }
  return Invalid("no element of the list is set, and ", shape,
                 " does not decide their shape");
}

absl::Status MakeZeros(KernelCall& call, DType dtype, const Shape& shape) {
  MLRT_RETURN_IF_ERROR(call.result().Reset(dtype, shape, call.budget()));
  std::fill_n(call.out<std::byte>(), call.result().num_bytes(), std::byte{0});
  return absl::OkStatus();
}

}  // namespace mlrt::internal
