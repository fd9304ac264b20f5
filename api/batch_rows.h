// Joins the inputs of several calls along their first dimension, and splits the
// outputs along it.

#ifndef MLRT_API_BATCH_ROWS_H_
#define MLRT_API_BATCH_ROWS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "api/mlrt.h"

namespace mlrt::internal {

// Counts the `rows` of one call. Returns what the calls of its batch have in
// common.
absl::StatusOr<std::string> Classify(const Program& program,
                                     const Values& inputs, int64_t& rows);

// The inputs of one run for all the `calls`, padded to `rows`. If there are
// several, their own inputs become parts of those.
absl::StatusOr<Values> JoinInputs(const Program& program,
                                  absl::Span<Values* const> calls,
                                  int64_t rows);

// `count` rows from `start`, of outputs that should have `rows`.
absl::StatusOr<Values> TakeRows(const Values& outputs, int64_t rows,
                                int64_t start, int64_t count);

}  // namespace mlrt::internal

#endif  // MLRT_API_BATCH_ROWS_H_
