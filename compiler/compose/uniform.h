#ifndef MLRT_COMPILER_COMPOSE_UNIFORM_H_
#define MLRT_COMPILER_COMPOSE_UNIFORM_H_

#include "compiler/compose/expr.h"

namespace mlrt::internal::inline compose {

// Spreads `unit`, which is uniform in [0, 1), over [low, high). No rounding
// takes it to `high`, not even a later cast to `dtype`.
Expr SpreadUniform(Expr unit, double low, double high, DType dtype);

}  // namespace mlrt::internal::inline compose

#endif  // MLRT_COMPILER_COMPOSE_UNIFORM_H_
