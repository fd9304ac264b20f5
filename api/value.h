// The data that goes into a run and comes out of it.

#ifndef MLRT_API_VALUE_H_
#define MLRT_API_VALUE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace mlrt {
inline namespace v2 {

// A bool is one byte. An input's is true unless it is 0, and an output's is 0
// or 1.
enum class DType : uint8_t {
  kBool,
  kI8,
  kI16,
  kI32,
  kI64,
  kU8,
  kU16,
  kU32,
  kU64,
  kF32,
  kF64,
  kF16,
  kBF16,
};

size_t SizeOf(DType dtype);
std::string_view Name(DType dtype);  // "bool", "i8", ..., "f32", ...

template <typename T>
  requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
consteval DType DTypeOf() {
  if (std::is_same_v<T, bool>) return DType::kBool;
  if (std::is_floating_point_v<T>)
    return sizeof(T) == 4 ? DType::kF32 : DType::kF64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::kI8 : DType::kU8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? DType::kI16 : DType::kU16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::kI32 : DType::kU32;
  return std::is_signed_v<T> ? DType::kI64 : DType::kU64;
}

// A dense, row-major array. It is immutable, and copies share its elements.
class Tensor {
 public:
  template <typename T>
  static Tensor Scalar(T value) {
    return *Copy(DTypeOf<T>(), {}, &value);
  }
  // An error unless `values` has as many elements as `shape` asks for.
  template <typename T>
  static absl::StatusOr<Tensor> Of(absl::Span<const int64_t> shape,
                                   absl::Span<const T> values) {
    if (absl::Status fits = CheckCount(shape, values.size()); !fits.ok())
      return fits;
    return Copy(DTypeOf<T>(), shape, values.data());
  }
  static absl::StatusOr<Tensor> Copy(DType dtype,
                                     absl::Span<const int64_t> shape,
                                     const void* data);
  // Uses `data` without a copy. It must be aligned for `dtype`, and live until
  // `owner` is released. Without an owner, that is until this tensor and the
  // outputs and op calls of the runs that it went into are gone. If it changes
  // during a run, the run reads some mix of the old and new elements, or fails.
  static absl::StatusOr<Tensor> Borrow(
      DType dtype, absl::Span<const int64_t> shape, const void* data,
      std::shared_ptr<const void> owner = nullptr);

  Tensor(const Tensor& other);
  Tensor& operator=(const Tensor& other);
  ~Tensor();

  DType dtype() const;
  absl::Span<const int64_t> shape() const;
  int64_t num_elements() const;
  size_t num_bytes() const;
  // Valid while this very object lives: a scalar is stored inside it.
  const void* data() const;
  // The elements, or an empty span if they are not of type T.
  template <typename T>
  absl::Span<const T> values() const {
    if (dtype() != DTypeOf<T>()) return {};
    return {static_cast<const T*>(data()), static_cast<size_t>(num_elements())};
  }

 private:
  friend struct Access;
  Tensor() = default;
  static absl::Status CheckCount(absl::Span<const int64_t> shape, size_t count);

  alignas(uint64_t) std::byte storage_[16] = {};
};

// The elements of an output may share one buffer, which lasts while any does.
using List = std::vector<Tensor>;

// A tensor, a list, or the std::monostate of an empty optional.
using Value = std::variant<std::monostate, Tensor, List>;

struct NamedValue {
  std::string name;
  Value value;
};
using Values = std::vector<NamedValue>;

// The tensor called `name`, or null.
const Tensor* FindTensor(const Values& values, std::string_view name);

}  // namespace v2
}  // namespace mlrt

#endif  // MLRT_API_VALUE_H_
