#ifndef MLRT_TESTS_FUZZ_MADE_UP_H_
#define MLRT_TESTS_FUZZ_MADE_UP_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>

#include "runtime/value/type.h"
#include "runtime/value/value.h"

namespace mlrt::internal {
// Seeded numbers, shapes and values: mostly small, and often on an edge.
class MadeUp {
 public:
  // No tensor that this makes has more elements.
  static constexpr int64_t kMostElements = 1 << 17;

  explicit MadeUp(uint32_t seed) : random_(seed) {}

  size_t Below(size_t bound) { return random_() % bound; }
  bool OneIn(size_t count) { return Below(count) == 0; }
  template <typename Items>
  auto& Pick(Items&& items) {
    return std::begin(items)[Below(std::size(items))];
  }

  int64_t Integer();
  int64_t Length();
  DType AnyDType() { return static_cast<DType>(Below(kNumDTypes)); }
  Shape AnyShape();

  // A value of `type`, or none if there is no small one.
  Value Fitting(const Type& type);
  void SetElement(Value& tensor, int64_t index);

 private:
  Value TensorFitting(DType dtype, Shape shape);

  std::minstd_rand random_;
};

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_FUZZ_MADE_UP_H_
