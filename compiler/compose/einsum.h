#ifndef MLRT_COMPILER_COMPOSE_EINSUM_H_
#define MLRT_COMPILER_COMPOSE_EINSUM_H_

#include <string_view>

#include "compiler/compose/expr.h"

namespace mlrt::internal::inline compose {

// NumPy's einsum of one or more inputs, as transposes, sums and matrix products
// from left to right.
Expr Einsum(std::string_view equation, const Exprs& inputs);

}  // namespace mlrt::internal::inline compose

#endif  // MLRT_COMPILER_COMPOSE_EINSUM_H_
