// Assertions on absl::Status and absl::StatusOr.

#ifndef MLRT_TESTS_SUPPORT_MATCHERS_H_
#define MLRT_TESTS_SUPPORT_MATCHERS_H_

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/base/status.h"

#define ASSERT_OK(...) \
  ASSERT_EQ(::mlrt::StatusOf(__VA_ARGS__), absl::OkStatus())
#define EXPECT_OK(...) \
  EXPECT_EQ(::mlrt::StatusOf(__VA_ARGS__), absl::OkStatus())

#define ASSERT_OK_AND_ASSIGN(target, ...) \
  MLRT_ASSERT_VIA(MLRT_JOIN(mlrt_result_, __LINE__), target, __VA_ARGS__)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define MLRT_ASSERT_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);               \
  ASSERT_OK(result);                         \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

namespace mlrt {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// EXPECT_THAT(Parse("?"), FailsWith("unexpected character"));
MATCHER_P(FailsWith, words, std::string("fails with \"") + words + "\"") {
  const absl::Status status = StatusOf(arg);
  *result_listener << "whose status is " << status;
  return !status.ok() && status.message().find(words) != std::string::npos;
}

}  // namespace mlrt

#endif  // MLRT_TESTS_SUPPORT_MATCHERS_H_
