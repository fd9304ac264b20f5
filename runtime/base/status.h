// Shorthands for making and passing on absl::Status values.

#ifndef MLRT_RUNTIME_BASE_STATUS_H_
#define MLRT_RUNTIME_BASE_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define MLRT_RETURN_IF_ERROR(...)                                    \
  do {                                                               \
    if (absl::Status mlrt_status = (__VA_ARGS__); !mlrt_status.ok()) \
        [[unlikely]]                                                 \
      return mlrt_status;                                            \
  } while (false)

// MLRT_ASSIGN_OR_RETURN(const int axis, NormalizeAxis(-1, rank));
#define MLRT_ASSIGN_OR_RETURN(target, ...) \
  MLRT_ASSIGN_VIA(MLRT_JOIN(mlrt_result_, __LINE__), target, __VA_ARGS__)

#define MLRT_JOIN(a, b) MLRT_JOIN_EXPANDED(a, b)
#define MLRT_JOIN_EXPANDED(a, b) a##b
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define MLRT_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);               \
  if (!result.ok()) [[unlikely]]             \
    return std::move(result).status();       \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

namespace mlrt::internal {

// An InvalidArgument error whose message is absl::StrCat(pieces...).
template <typename... Pieces>
[[gnu::cold, gnu::noinline]] absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// The same for input that is well formed but that mlrt does not handle.
template <typename... Pieces>
[[gnu::cold, gnu::noinline]] absl::Status Unsupported(const Pieces&... pieces) {
  return absl::UnimplementedError(absl::StrCat(pieces...));
}

// Returns `status` with "CONTEXT: " before its message. OK stays OK.
template <typename... Pieces>
absl::Status WithContext(const absl::Status& status, const Pieces&... context) {
  if (status.ok()) return status;
  return absl::Status(status.code(),
                      absl::StrCat(context..., ": ", status.message()));
}

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BASE_STATUS_H_
