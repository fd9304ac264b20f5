#include "api/callback.h"

#include <cxxabi.h>

#include <exception>
#include <iostream>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace mlrt::internal {
namespace {

thread_local constinit bool is_in_callback = false;

}  // namespace

absl::Status CallHost(absl::FunctionRef<void()> callback) try {
  const absl::Cleanup leave = [was = std::exchange(is_in_callback, true)] {
    is_in_callback = was;
  };
  callback();
  return absl::OkStatus();
} catch (const abi::__forced_unwind&) {
  throw;  // The thread is exiting.
} catch (const std::exception& error) {
  return absl::UnknownError(
      absl::StrCat("the host's callback threw: ", error.what()));
} catch (...) {
  return absl::UnknownError("the host's callback threw");
}

void CallHostOrLog(absl::FunctionRef<void()> callback) {
  if (const absl::Status status = CallHost(callback); !status.ok())
    std::cerr << absl::StrCat("mlrt: ", status.message(), "\n");
}

bool IsInCallback() { return is_in_callback; }

}  // namespace mlrt::internal
