#ifndef MLRT_TESTS_API_PROGRAMS_H_
#define MLRT_TESTS_API_PROGRAMS_H_

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "api/compiler.h"
#include "api/mlrt.h"
#include "tests/support/matchers.h"

namespace mlrt {

inline Tensor Int(int64_t value) { return Tensor::Scalar(value); }
inline Tensor Ints(const std::vector<int64_t>& values) {
  return *Tensor::Of<int64_t>({std::ssize(values)}, values);
}
inline int64_t IntOf(const Tensor& tensor) {
  return tensor.values<int64_t>()[0];
}

// The elements of the i64 tensor called `name`.
inline std::vector<int64_t> Read(const absl::StatusOr<Values>& values,
                                 std::string_view name) {
  EXPECT_OK(values);
  if (!values.ok()) return {};
  const auto elements = FindTensor(*values, name)->values<int64_t>();
  return {elements.begin(), elements.end()};
}

// The text must be valid.
inline Program MustAssemble(std::string_view text, bool optimize = true,
                            HostOps ops = {}) {
  return Assemble(text, "text",
                  {.optimize = optimize, .host_ops = std::move(ops)})
      .value();
}

}  // namespace mlrt

#endif  // MLRT_TESTS_API_PROGRAMS_H_
