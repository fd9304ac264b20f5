// Follows the elements of the small tensors in which programs compute shapes.

#ifndef MLRT_API_ROWS_SHAPE_ARITHMETIC_H_
#define MLRT_API_ROWS_SHAPE_ARITHMETIC_H_

#include <optional>

#include "api/rows/fact.h"
#include "api/rows/op_use.h"

namespace mlrt::internal::rows {

// The results with their elements, if the op is such arithmetic. No operand may
// be mixed.
std::optional<Facts> FollowElements(const OpUse& op);

}  // namespace mlrt::internal::rows

#endif  // MLRT_API_ROWS_SHAPE_ARITHMETIC_H_
