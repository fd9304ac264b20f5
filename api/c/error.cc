#include <exception>
#include <new>
#include <string>

#include "api/c/bridge.h"
#include "api/c/mlrt.h"

struct mlrt_error {
  mlrt_code code;
  std::string message;
};

namespace {

// It is short enough to be stored in the string itself.
mlrt_error out_of_memory = {MLRT_RESOURCE_EXHAUSTED, "out of memory"};

}  // namespace

mlrt_error* mlrt::c_api::Guard(
    absl::FunctionRef<absl::Status()> body) noexcept {
  try {
    try {
      const absl::Status status = body();
      if (status.ok()) return nullptr;
      return new mlrt_error{status.raw_code(), std::string(status.message())};
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& exception) {
      return new mlrt_error{MLRT_INTERNAL, exception.what()};
    }
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

mlrt_code mlrt_error_code(const mlrt_error* error) {
  return error == nullptr ? MLRT_OK : error->code;
}

const char* mlrt_error_message(const mlrt_error* error) {
  return error == nullptr ? "" : error->message.c_str();
}

void mlrt_error_free(mlrt_error* error) {
  if (error != &out_of_memory) delete error;
}
