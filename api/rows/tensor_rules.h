// Where the ops on tensors put the rows.

#ifndef MLRT_API_ROWS_TENSOR_RULES_H_
#define MLRT_API_ROWS_TENSOR_RULES_H_

#include "api/rows/fact.h"
#include "api/rows/op_use.h"

namespace mlrt::internal::rows {

// Result `index` of an op whose operands are tensors that are not mixed.
Fact ApplyTensorRule(const OpUse& op, int index);

}  // namespace mlrt::internal::rows

#endif  // MLRT_API_ROWS_TENSOR_RULES_H_
