#include "runtime/link/code.h"

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

namespace mlrt::internal {

// Granlund and Montgomery, "Division by invariant integers using
// multiplication", theorem 4.2, for dividends of 63 bits.
Divisor::Divisor(uint64_t divisor)
    : value(divisor), shift(static_cast<int>(std::bit_width(divisor - 1)) - 1) {
  multiplier = static_cast<uint64_t>(
      ((__uint128_t{1} << (64 + shift)) + divisor - 1) / divisor);
}

std::string_view LoopNameOf(const Instruction& loop) {
  const auto* name = std::get_if<std::string>(loop.attributes.Find(kLoopName));
  return name != nullptr && !name->empty() ? *name : loop.location;
}

LoopLabel LoopLabel::Of(const Instruction& loop) {
  return {
      .name = loop.attributes.Get<std::string>(kLoopName, ""),
      .step = loop.attributes.Get<int64_t>(kLoopStep, 1),
      .is_within_step = loop.attributes.Get<int64_t>(kLoopWithinStep, 0) != 0};
}

}  // namespace mlrt::internal
