#ifndef MLRT_API_CALLBACK_H_
#define MLRT_API_CALLBACK_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace mlrt::internal {

// Calls a function of the host, which must not suspend a fiber. What it throws
// becomes an error.
absl::Status CallHost(absl::FunctionRef<void()> callback);
// For a callback that has no run to fail: the error goes to standard error.
void CallHostOrLog(absl::FunctionRef<void()> callback);

// Whether this thread is inside one of those.
bool IsInCallback();

}  // namespace mlrt::internal

#endif  // MLRT_API_CALLBACK_H_
