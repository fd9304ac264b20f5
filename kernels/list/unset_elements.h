// Reading the unset elements of a list as zeros, for the ops that take an
// `element_shape`.

#ifndef MLRT_KERNELS_LIST_UNSET_ELEMENTS_H_
#define MLRT_KERNELS_LIST_UNSET_ELEMENTS_H_

#include "absl/status/statusor.h"
#include "runtime/op/kernel.h"
#include "runtime/op/rule_context.h"

namespace mlrt::internal {

// What the operand `element_shape` says.
Shape DeclaredShape(const Value& declared);

// What is known at load of the elements of operand 0, a list. `declared` is
// the place of the operand `element_shape`, which may be left out.
Shape ElementShape(const RuleContext& context, int declared);

// The shape of the unset elements: that of the first element that is set, or
// else what `declared` and `known` say together.
absl::StatusOr<Shape> UnsetShape(const Value& list, const Value& declared,
                                 const Shape& known, MemoryBudget* budget);

// Makes the call's result a tensor of zeros.
absl::Status MakeZeros(KernelCall& call, DType dtype, const Shape& shape);

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_LIST_UNSET_ELEMENTS_H_
