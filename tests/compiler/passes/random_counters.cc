#include "tests/compiler/passes/random_counters.h"

#include <cstdint>
#include <limits>
#include <string>

#include "absl/strings/str_cat.h"

namespace mlrt::internal {
namespace {

constexpr const char* kComparisons[][3] = {
    {"less", "greater", "greater_equal"},
    {"less_equal", "greater_equal", "greater"},
    {"greater", "less", "less_equal"},
    {"greater_equal", "less_equal", "less"},
    {"not_equal", "not_equal", "equal"}};

int64_t WrappingAdd(int64_t a, int64_t b, bool is_narrow) {
  const uint64_t sum = static_cast<uint64_t>(a) + static_cast<uint64_t>(b);
  return is_narrow ? static_cast<int32_t>(sum) : static_cast<int64_t>(sum);
}

}  // namespace

RandomCounter::RandomCounter(Dice& dice)
    : is_narrow(dice.OneIn(2)), tests_next(!dice.OneIn(5)) {
  int form = 0;
  if (dice.OneIn(3)) {
    bound = dice.Below(8);
  } else {
    step = (dice.OneIn(2) ? 1 : 1 + dice.Below(4)) * (dice.OneIn(2) ? 1 : -1);
    const int64_t largest = is_narrow ? std::numeric_limits<int32_t>::max()
                                      : std::numeric_limits<int64_t>::max();
    start =
        WrappingAdd(dice.OneIn(3) ? largest : 0, dice.Below(17) - 8, is_narrow);
    bound =
        WrappingAdd(start, step * dice.Below(7) + dice.Below(3) - 1, is_narrow);
    form = dice.OneIn(4) ? dice.Below(5) : (step > 0 ? 0 : 2) + dice.Below(2);
    if (dice.OneIn(8)) form = 4;
  }
  comparison = kComparisons[form][0];
  swapped = kComparisons[form][1];
  opposite = kComparisons[form][2];
}

std::string RandomCounter::Literal(int64_t value) const {
  return absl::StrCat(is_narrow ? "i32 " : "", value);
}

bool RandomCounter::EndsWithin(int trips) const {
  for (int trip = 0; trip < trips; ++trip) {
    const int64_t value =
        WrappingAdd(start, step * (trip + (tests_next ? 1 : 0)), is_narrow);
    const bool goes_on =
        value == bound  ? comparison.ends_with("_equal") && opposite != "equal"
        : value < bound ? !comparison.starts_with("greater")
                        : !comparison.starts_with("less");
    if (!goes_on) return true;
  }
  return false;
}

}  // namespace mlrt::internal
