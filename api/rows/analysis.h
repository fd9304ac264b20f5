// Proves that a program may be batched, by following the rows through it.

#ifndef MLRT_API_ROWS_ANALYSIS_H_
#define MLRT_API_ROWS_ANALYSIS_H_

#include "absl/status/status.h"
#include "api/rows/number.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal::rows {

// A batch joins the inputs of several calls along their first dimension, where
// that may vary. It has from 1 to kMostRows rows. The calls agree in their
// other dimensions, and in their other inputs.
//
// OK if every run of such a batch that succeeds has outputs that are the calls'
// own, joined in the same way. Otherwise it says what stands in the way, which
// may only be that no rule covers it. `module` must be verified.
absl::Status CheckIndependence(const Module& module);

}  // namespace mlrt::internal::rows

#endif  // MLRT_API_ROWS_ANALYSIS_H_
