#include "runtime/value/dtype.h"

#include <optional>
#include <string_view>

namespace mlrt::internal {
namespace {

constexpr std::string_view kNames[kNumDTypes] = {
    "bool", "i8",  "i16", "i32", "i64", "u8",  "u16",
    "u32",  "u64", "f32", "f64", "f16", "bf16"};

}  // namespace

std::string_view Name(DType dtype) { return kNames[static_cast<int>(dtype)]; }

std::optional<DType> DTypeNamed(std::string_view name) {
  for (int i = 0; i < kNumDTypes; ++i) {
    if (kNames[i] == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace mlrt::internal
