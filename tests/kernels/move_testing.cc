#include "tests/kernels/move_testing.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <numeric>
#include <utility>

#include "kernels/builtin_ops.h"
#include "runtime/base/status.h"
#include "runtime/op/evaluate.h"

namespace mlrt::internal {
namespace {

const OpDef& Op(std::string_view name) { return BuiltinOps().ops().at(name); }

// Applies the rules, and then gives what they worked out to `inspect`.
absl::Status ApplyRules(std::string_view name,
                        const std::vector<Known>& operands,
                        const Attributes& attributes, size_t num_results,
                        const std::function<void(RuleContext&)>& inspect) {
  std::vector<OperandInfo> infos;
  infos.reserve(operands.size());
  for (const Known& known : operands) {
    const bool is_constant = !known.value.is_none();
    infos.push_back(
        {known.type, is_constant ? &known.value : nullptr, is_constant});
  }
  std::vector<Type> results(num_results);
  const OpDef& op = Op(name);
  MLRT_RETURN_IF_ERROR(
      ApplyTypeRule(op, attributes, infos, absl::MakeSpan(results)));
  RuleContext context(op, attributes, infos, absl::MakeSpan(results));
  MLRT_RETURN_IF_ERROR(ApplyShapeRule(context));
  inspect(context);
  return absl::OkStatus();
}

Known Blurred(const Value& value, Dice& dice) {
  Type type = Type::Of(value);
  if (!value.is_tensor()) return type;
  if (dice.Below(2) == 0) return value;
  if (dice.Below(5) == 0) return type.Widest();
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    if (dice.Below(3) == 0) type.shape[axis] = kUnknownDim;
  }
  return type;
}

void ExpectSoundRules(std::string_view op, const std::vector<Value>& operands,
                      const Attributes& attributes,
                      const std::vector<Value>& results) {
  const auto check = [&](RuleContext& context) {
    for (int i = 0; i < context.num_results(); ++i) {
      if (!results[i].is_tensor()) continue;
      EXPECT_TRUE(context.result(i).shape.Covers(results[i].shape()))
          << op << " promised " << context.result(i).ToString();
    }
    // It must cope with whatever is known.
    if (context.op().may_fail != nullptr) context.op().may_fail(context);
  };
  Dice dice;
  for (int trial = 0; trial < 16; ++trial) {
    std::vector<Known> known;
    known.reserve(operands.size());
    for (const Value& operand : operands)
      known.push_back(Blurred(operand, dice));
    EXPECT_EQ(ApplyRules(op, known, attributes, results.size(), check),
              absl::OkStatus());
  }
}

int64_t Position(const Shape& shape, const Index& index) {
  int64_t position = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    position = position * shape[axis] + index[axis];
  }
  return position;
}

Value Uninitialized(DType dtype, const Shape& shape) {
  return Value::Allocate(dtype, shape, nullptr).value();
}

}  // namespace

Value Iota(const Shape& shape) {
  Value tensor = Uninitialized(DType::kI64, shape);
  auto* data = tensor.mutable_data<int64_t>();
  std::iota(data, data + shape.num_elements(), 0);
  return tensor;
}

absl::StatusOr<std::vector<Value>> ApplyAll(std::string_view op,
                                            const std::vector<Value>& operands,
                                            const Attributes& attributes,
                                            int num_results) {
  std::vector<Value> copies = operands;
  for (Value& copy : copies) {
    if (copy.is_tensor()) MLRT_RETURN_IF_ERROR(copy.MakeWritable(nullptr));
  }
  auto shared = Evaluate(Op(op), operands, attributes, {num_results, true});
  for (size_t i = 0; i < operands.size(); ++i) {
    EXPECT_TRUE(!copies[i].is_tensor() || SameBits(copies[i], operands[i]))
        << op << " changed a constant";
  }
  auto consumed =
      Evaluate(Op(op), std::move(copies), attributes, {num_results});
  EXPECT_EQ(shared.status(), consumed.status());
  if (!shared.ok() || !consumed.ok()) return shared;
  for (int i = 0; i < num_results; ++i) {
    EXPECT_TRUE(!(*shared)[i].is_tensor() ||
                SameBits((*shared)[i], (*consumed)[i]));
  }
  ExpectSoundRules(op, operands, attributes, *shared);
  return shared;
}

absl::StatusOr<Value> Apply(std::string_view op,
                            const std::vector<Value>& operands,
                            const Attributes& attributes) {
  MLRT_ASSIGN_OR_RETURN(const auto results,
                        ApplyAll(op, operands, attributes, 1));
  return results[0];
}

Value Consume(std::string_view op, Value first, std::vector<Value> others,
              const Attributes& attributes) {
  others.insert(others.begin(), std::move(first));
  return Evaluate(Op(op), std::move(others), attributes).value()[0];
}

std::string Infer(std::string_view op, const std::vector<Known>& operands,
                  const Attributes& attributes) {
  std::string text;
  const absl::Status status =
      ApplyRules(op, operands, attributes, 1,
                 [&](RuleContext& rules) { text = rules.result().ToString(); });
  return status.ok() ? text : std::string(status.message());
}

bool MayFail(std::string_view op, const std::vector<Known>& operands,
             const Attributes& attributes) {
  bool may_fail = false;
  const auto ask = [&](RuleContext& rules) {
    may_fail = rules.op().may_fail(rules);
  };
  EXPECT_EQ(ApplyRules(op, operands, attributes, 1, ask), absl::OkStatus());
  return may_fail;
}

void ForEachIndex(const Shape& shape,
                  const std::function<void(const Index&)>& visit) {
  Index index(shape.rank());
  for (int64_t left = shape.num_elements(); left > 0; --left) {
    visit(index);
    for (int axis = shape.rank() - 1; axis >= 0; index[axis--] = 0) {
      if (++index[axis] < shape[axis]) break;
    }
  }
}

const void* ElementAt(const Value& tensor, const Index& index) {
  return tensor.data<std::byte>() +
         Position(tensor.shape(), index) * SizeOf(tensor.dtype());
}

int64_t IntAt(const Value& tensor, const Index& index) {
  return tensor.IntAt(Position(tensor.shape(), index));
}

Value Build(DType dtype, const Shape& shape,
            const std::function<const void*(Index)>& source) {
  Value tensor = Uninitialized(dtype, shape);
  auto* next = tensor.mutable_data<std::byte>();
  ForEachIndex(shape, [&](const Index& index) {
    std::memcpy(next, source(index), SizeOf(dtype));
    next += SizeOf(dtype);
  });
  return tensor;
}

testing::AssertionResult Gives(const absl::StatusOr<Value>& actual,
                               const Value& expected) {
  if (!actual.ok()) return testing::AssertionFailure() << actual.status();
  if (SameBits(*actual, expected)) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "the " << Type::Of(*actual).ToString() << " is not the expected "
         << Type::Of(expected).ToString();
}

int64_t Dice::Between(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(random_() % (most - least + 1));
}

Shape Dice::AnyShape(int least_rank, int most_rank) {
  const int rank = static_cast<int>(Between(least_rank, most_rank));
  Shape shape;
  while (shape.rank() < rank) {
    shape.push_back(Below(40) == 0 ? 0 : Between(1, rank > 4 ? 2 : 4));
  }
  if (rank > 0 && Below(3) == 0) shape[Below(rank)] = Between(5, 40);
  return shape;
}

Value Dice::Tensor(DType dtype, const Shape& shape) {
  Value tensor = Uninitialized(dtype, shape);
  std::generate_n(tensor.mutable_data<uint8_t>(), tensor.num_bytes(),
                  std::ref(random_));
  return tensor;
}

Value Dice::Tensor(const Shape& shape) {
  constexpr DType kTypes[] = {DType::kU8, DType::kF16, DType::kF32,
                              DType::kI64};
  return Tensor(kTypes[Below(4)], shape);
}

Index Dice::Permutation(int rank) {
  Index order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random_);
  return order;
}

Value Dice::Indices(const Shape& shape, int64_t length) {
  Value indices = Uninitialized(DType::kI32, shape);
  std::generate_n(indices.mutable_data<int32_t>(), shape.num_elements(),
                  [&] { return Between(-length, length - 1); });
  return indices;
}

}  // namespace mlrt::internal
