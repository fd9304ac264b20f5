// Reads, writes and spells the elements of tensors, whatever their type.

#ifndef MLRT_API_TENSOR_FILES_ELEMENTS_H_
#define MLRT_API_TENSOR_FILES_ELEMENTS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "api/value.h"
#include "runtime/value/dtype.h"

namespace mlrt::tensor_files {

// An element of any type fits in this exactly.
using Number = long double;  // NOLINT(google-runtime-float)

inline const internal::DTypeInfo& InfoOf(DType dtype) {
  return internal::kDTypes[static_cast<int>(dtype)];
}

bool IsFloatingPoint(DType dtype);

Number ElementAt(const Tensor& tensor, int64_t index);

// Appends the bytes of `number`, rounded if `dtype` is floating-point. Returns
// false if `dtype` has no such value.
bool AppendElement(DType dtype, Number number, std::string& bytes);

// "true", "3", "0.1", "NaN" or "-Infinity". A finite one is valid JSON, and
// reads back as the same element.
std::string SpellElement(const Tensor& tensor, int64_t index);

// "[[a, b], [c, d]]", with `spell(index)` for each element. With `edge`, only
// that many items show at each end of an axis.
std::string SpellNested(absl::Span<const int64_t> shape,
                        absl::FunctionRef<std::string(int64_t)> spell,
                        std::optional<int64_t> edge = std::nullopt);

// "f32[2,3]", "i64", "list of 3" or "none".
std::string SpellType(const Value& value);

}  // namespace mlrt::tensor_files

#endif  // MLRT_API_TENSOR_FILES_ELEMENTS_H_
