#ifndef MLRT_RUNTIME_VALUE_DTYPE_H_
#define MLRT_RUNTIME_VALUE_DTYPE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace mlrt::internal {

// The element type of a tensor. The numbers are stored in .mlrt files, so a
// new type goes at the end. A Value has room for 32.
enum class DType : uint8_t {
  kBool,  // One byte, 0 or 1.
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
  kF16,   // The two 16-bit floats are stored, moved and cast. Arithmetic on
  kBF16,  // them goes through f32.
};
inline constexpr int kNumDTypes = 13;

constexpr size_t SizeOf(DType dtype) {
  constexpr uint8_t kSizes[kNumDTypes] = {1, 1, 2, 4, 8, 1, 2,
                                          4, 8, 4, 8, 2, 2};
  return kSizes[static_cast<int>(dtype)];
}
constexpr bool IsInteger(DType t) {
  return t >= DType::kI8 && t <= DType::kU64;
}
constexpr bool IsFloat(DType t) { return t == DType::kF32 || t == DType::kF64; }
constexpr bool IsHalf(DType t) { return t == DType::kF16 || t == DType::kBF16; }

// "bool", "i8", ..., "u64", "f32", "f64", "f16", "bf16".
std::string_view Name(DType dtype);
std::optional<DType> DTypeNamed(std::string_view name);

template <typename Sink>
void AbslStringify(Sink& sink, DType dtype) {
  sink.Append(Name(dtype));
}

template <typename T>
consteval DType DTypeOf() {
  if (std::is_same_v<T, bool>) return DType::kBool;
  if (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::kF32 : DType::kF64;
  }
  const int log_size = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  const DType narrowest = std::is_signed_v<T> ? DType::kI8 : DType::kU8;
  return static_cast<DType>(static_cast<int>(narrowest) + log_size);
}

// Each Visit function calls `visit(T{})` with the C++ type T of `dtype`, which
// must be of the kind that the function names.
//
//   VisitNumber(dtype, [&]<typename T>(T) { return Sum<T>(data, count); });
template <typename Visitor>
decltype(auto) VisitFloat(DType dtype, Visitor&& visit) {
  if (dtype == DType::kF32) return visit(float{});
  return visit(double{});
}

template <typename Visitor>
decltype(auto) VisitInteger(DType dtype, Visitor&& visit) {
  switch (dtype) {
    case DType::kI8:
      return visit(int8_t{});
    case DType::kI16:
      return visit(int16_t{});
    case DType::kI32:
      return visit(int32_t{});
    case DType::kU8:
      return visit(uint8_t{});
    case DType::kU16:
      return visit(uint16_t{});
    case DType::kU32:
      return visit(uint32_t{});
    case DType::kU64:
      return visit(uint64_t{});
    default:
      return visit(int64_t{});
  }
}

// An integer, f32 or f64.
template <typename Visitor>
decltype(auto) VisitNumber(DType dtype, Visitor&& visit) {
  if (IsFloat(dtype)) return VisitFloat(dtype, visit);
  return VisitInteger(dtype, visit);
}

template <typename Visitor>
decltype(auto) VisitNumberOrBool(DType dtype, Visitor&& visit) {
  if (dtype == DType::kBool) return visit(bool{});
  return VisitNumber(dtype, visit);
}

// Any type, as the unsigned integer of its size: for code that only moves data.
template <typename Visitor>
decltype(auto) VisitBySize(DType dtype, Visitor&& visit) {
  switch (SizeOf(dtype)) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    default:
      return visit(uint64_t{});
  }
}

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_VALUE_DTYPE_H_
