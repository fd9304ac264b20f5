#ifndef MLRT_API_ROWS_OP_RULES_H_
#define MLRT_API_ROWS_OP_RULES_H_

#include "api/rows/fact.h"
#include "api/rows/op_use.h"

namespace mlrt::internal::rows {

// The results of any op that is a function of its operands. One that no rule
// knows gives mixed results, unless its operands are all shared.
Facts ApplyOp(const OpUse& op);

}  // namespace mlrt::internal::rows

#endif  // MLRT_API_ROWS_OP_RULES_H_
