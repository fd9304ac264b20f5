// The checks that TensorFlow's kernels make and our more general ops do not.
// Each gives `x`, in a run that fails unless the condition holds, and emits
// nothing where the types already prove it.

#ifndef MLRT_COMPILER_TENSORFLOW_CHECKS_H_
#define MLRT_COMPILER_TENSORFLOW_CHECKS_H_

#include <string_view>

#include "compiler/compose/expr.h"

namespace mlrt::internal::tensorflow {

Expr WithShape(Expr x, const Shape& shape);
Expr WithRankAtLeast(Expr x, int rank);
// It has the shape of `other`. Loops can still be batched around this check.
Expr WithShapeOf(Expr x, Expr other);
// Its shape is `dims`, a vector.
Expr WithDims(Expr x, Expr dims);
// `conditions` may have any shape.
Expr RequireAll(Expr x, Expr conditions, std::string_view message);
// Our ops would count a negative index or size from the end.
Expr NotNegative(Expr x, std::string_view what);

// Two shapes, with ones in front to give them one length.
Exprs AlignedShapes(Expr a, Expr b);
// Whether two such shapes broadcast.
Expr Broadcastable(const Exprs& shapes);

// Shapes `vector` so that it broadcasts along `axis` of `x`. It must have one
// element for each place there.
Expr OneForEach(Expr vector, Expr x, int64_t axis);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_CHECKS_H_
