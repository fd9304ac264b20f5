// Where the rows are once a tensor's elements have another shape.

#ifndef MLRT_API_ROWS_RESHAPE_RULES_H_
#define MLRT_API_ROWS_RESHAPE_RULES_H_

#include "api/rows/fact.h"
#include "api/rows/op_use.h"

namespace mlrt::internal::rows {

// Operand 0 must have a rank.
Fact Reshape(const OpUse& op);
Fact Flatten(const OpUse& op);

}  // namespace mlrt::internal::rows

#endif  // MLRT_API_ROWS_RESHAPE_RULES_H_
