// Where the ops on lists and optionals put the rows.

#ifndef MLRT_API_ROWS_LIST_RULES_H_
#define MLRT_API_ROWS_LIST_RULES_H_

#include "api/rows/fact.h"
#include "api/rows/op_use.h"

namespace mlrt::internal::rows {

// The result of an op that has one. No operand may be mixed.
Fact ApplyListRule(const OpUse& op);

}  // namespace mlrt::internal::rows

#endif  // MLRT_API_ROWS_LIST_RULES_H_
