// A plain model of the ops that move data, and a way to call the real ones.

#ifndef MLRT_TESTS_KERNELS_MOVE_TESTING_H_
#define MLRT_TESTS_KERNELS_MOVE_TESTING_H_

#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "gtest/gtest.h"
#include "runtime/op/attributes.h"
#include "runtime/op/rule_context.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

using Index = std::vector<int64_t>;

inline Value Ints(const Index& ints) { return Value::OfInts(ints); }
inline Value Int(int64_t number) { return Value::Of(number); }
// An i64 tensor that holds 0, 1, 2 and so on.
Value Iota(const Shape& shape);

// Calls an op on constants, and again on copies that it may consume, and
// expects the same of both. Then expects its shape rule to cover the results
// when it is told less about the operands.
absl::StatusOr<std::vector<Value>> ApplyAll(std::string_view op,
                                            const std::vector<Value>& operands,
                                            const Attributes& attributes,
                                            int num_results);
absl::StatusOr<Value> Apply(std::string_view op,
                            const std::vector<Value>& operands,
                            const Attributes& attributes = {});

// Calls an op once, as the last use of `first`.
Value Consume(std::string_view op, Value first, std::vector<Value> others,
              const Attributes& attributes = {});

// An operand as the compiler sees it: a type, or a constant.
struct Known {
  Known(const Type& type) : type(type) {}                             // NOLINT
  Known(const Value& value) : type(Type::Of(value)), value(value) {}  // NOLINT
  Type type;
  Value value;
};
// The type of an op's result as text, or the error.
std::string Infer(std::string_view op, const std::vector<Known>& operands,
                  const Attributes& attributes = {});
bool MayFail(std::string_view op, const std::vector<Known>& operands,
             const Attributes& attributes = {});

// Calls `visit` with each index into `shape`, in row-major order.
void ForEachIndex(const Shape& shape,
                  const std::function<void(const Index&)>& visit);
const void* ElementAt(const Value& tensor, const Index& index);
int64_t IntAt(const Value& tensor, const Index& index);
// The tensor whose element at each index is the one that `source` points to.
Value Build(DType dtype, const Shape& shape,
            const std::function<const void*(Index)>& source);

testing::AssertionResult Gives(const absl::StatusOr<Value>& actual,
                               const Value& expected);

// Seeded choices.
class Dice {
 public:
  int64_t Between(int64_t least, int64_t most);
  int Below(int limit) { return static_cast<int>(Between(0, limit - 1)); }
  // Mostly small, sometimes empty, and now and then with one longer axis.
  Shape AnyShape(int least_rank = 0, int most_rank = kMaxRank);
  Value Tensor(DType dtype, const Shape& shape);
  Value Tensor(const Shape& shape);  // Of any element size.
  Index Permutation(int rank);
  // Indices for an axis of `length`, some of them negative.
  Value Indices(const Shape& shape, int64_t length);

 private:
  std::mt19937_64 random_{1};  // NOLINT(cert-msc51-cpp)
};

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_KERNELS_MOVE_TESTING_H_
