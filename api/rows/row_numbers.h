// Follows indices that are computed from each row's own number, as PyTorch
// exports `mask[arange(n)[:, None], columns]`. They differ between a batch and
// its calls, but what they select does not.

#ifndef MLRT_API_ROWS_ROW_NUMBERS_H_
#define MLRT_API_ROWS_ROW_NUMBERS_H_

#include "api/rows/fact.h"
#include "api/rows/op_use.h"

namespace mlrt::internal::rows {

// Corrects `result`, which the op's rule gave without regard to `Fact::index`.
Fact FollowRowNumbers(const OpUse& op, Fact result);

}  // namespace mlrt::internal::rows

#endif  // MLRT_API_ROWS_ROW_NUMBERS_H_
