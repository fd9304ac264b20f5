#ifndef MLRT_COMPILER_COMPOSE_EINSUM_H_
#define MLRT_COMPILER_COMPOSE_EINSUM_H_

#include <string_view>

#include "compiler/compose/expr.h"

namespace mlrt::internal::inline compose {

// NumPy's einsum of one or more inputs, as transposes, sums and matrix products
// from left to right. With `sums_broadcast`, a label that is summed over may
// have size 1 in one input and another size in the next, as any other may.
Expr Einsum(std::string_view equation, const Exprs& inputs,
            bool sums_broadcast = false);

}  // namespace mlrt::internal::inline compose

#endif  // MLRT_COMPILER_COMPOSE_EINSUM_H_
