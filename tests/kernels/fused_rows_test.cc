// `fused_rows` against the separate ops, on whole numbers, whose sums are exact
// in any order.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "kernels/builtin_ops.h"
#include "runtime/op/evaluate.h"
#include "runtime/op/rule_context.h"
#include "tests/kernels/product_testing.h"
#include "tests/support/matchers.h"
#include "tests/support/values.h"

namespace mlrt::internal {
namespace {

using Ints = std::vector<int64_t>;

Value Op(std::string_view op, std::vector<Value> operands,
         const Attributes& attributes = {}) {
  return Evaluate(*BuiltinOps().Find(op), std::move(operands), attributes)
      .value()[0];
}

absl::StatusOr<std::vector<Value>> FusedRows(std::vector<Value> operands,
                                             const std::string& steps,
                                             const Ints& outputs,
                                             int64_t by_row) {
  return Evaluate(*BuiltinOps().Find("fused_rows"), std::move(operands),
                  {{"steps", steps}, {"outputs", outputs}, {"by_row", by_row}},
                  {.num_results = static_cast<int>(outputs.size())});
}

bool SameNumbers(const Value& a, const Value& b) {
  return a.shape() == b.shape() &&
         std::ranges::equal(AsDoubles(a), AsDoubles(b), [](double x, double y) {
           return x == y || (std::isnan(x) && std::isnan(y));
         });
}

// Builds a formula on rows of rank 3, and each of its values by separate ops.
class RandomFormula {
 public:
  RandomFormula(DType dtype, std::mt19937& random) : random_(random) {
    constexpr int64_t kRows[] = {0, 1, 2, 7, 131};
    const Shape whole = {kRows[Below(5)], 1 + Below(2), 1 + Below(5),
                         1 + Below(Below(2) == 0 ? 37 : 9)};
    for (int i = 0; i < 3; ++i) {
      Shape shape = whole;
      for (int axis = 0; axis < 4; ++axis) {
        if (Below(4) == 0) shape[axis] = 1;
      }
      Value x = Op("round", {RandomTensor(dtype, shape, random_)});
      if (Below(4) == 0 && x.num_elements() > 0) {
        VisitFloat(dtype, [&]<typename T>(T) {
          x.mutable_data<T>()[Below(x.num_elements())] = NAN;
        });
      }
      values_.push_back(x);
    }
    for (int left = 1 + Below(5); left > 0; --left) AddStep();
    if (outputs_.empty() || outputs_.back() != Last())
      outputs_.push_back(Last());
  }

  void Check() const {
    SCOPED_TRACE(absl::StrCat(steps_, values_[0].shape(), values_[1].shape(),
                              values_[2].shape()));
    ASSERT_OK_AND_ASSIGN(
        const auto results,
        FusedRows({values_.begin(), values_.begin() + 3}, steps_, outputs_, 3));
    for (size_t i = 0; i < outputs_.size(); ++i) {
      EXPECT_TRUE(SameNumbers(results[i], values_[outputs_[i]])) << i;
    }
  }

 private:
  int64_t Below(int64_t bound) {
    return static_cast<int64_t>(random_() % bound);
  }
  int64_t Last() const { return std::ssize(values_) - 1; }
  int64_t Pick() { return Below(2) == 0 ? Last() : Below(Last() + 1); }

  template <typename... Parts>
  void Define(const Value& value, const Parts&... parts) {
    absl::StrAppend(&steps_, steps_.empty() ? "" : "; ", parts...);
    values_.push_back(value);
    if (Below(4) == 0) outputs_.push_back(Last());
  }

  void AddStep() {
    const int64_t a = Pick();
    const Value x = values_[a];
    Shape shape = x.shape();
    const int roll = static_cast<int>(Below(8));
    const int axis = 1 + static_cast<int>(Below(3));
    if (roll == 0) return Define(Op("neg", {x}), "neg ", a);
    if (roll == 1) {
      const int64_t start = Below(shape[3]);
      const int64_t end = start + 1 + Below(shape[3] - start);
      return Define(
          Op("slice", {x, Value::Of(start), Value::Of(end), Value::Of(3)}),
          "slice ", a, " ", Shape{start, end});
    }
    if (roll == 2) {
      std::swap(shape[1], shape[2]);
      return Define(Op("reshape", {x, Value::OfInts(shape.dims())}), "reshape ",
                    a, " ", shape.WithoutAxis(0));
    }
    if (roll < 6 && shape[axis] > 1) {
      const char* op =
          std::vector{"reduce_sum", "reduce_min", "reduce_max"}[Below(3)];
      shape[axis] = 1;
      return Define(Op(op, {x, Value::Of(axis)}, {{"keep_dims", int64_t{1}}}),
                    op, " ", a, " ", shape.WithoutAxis(0));
    }
    int64_t b = Pick();
    if (!Broadcast(shape, values_[b].shape()).ok()) b = a;
    // Products are of operands only, so that numbers stay small.
    const char* op = a < 3 && b < 3 && Below(2) == 0 ? "mul"
                     : Below(4) == 0                 ? "sub"
                                                     : "add";
    Define(Op(op, {x, values_[b]}), op, " ", a, " ", b);
  }

  std::mt19937& random_;
  std::vector<Value> values_;
  std::string steps_;
  Ints outputs_;
};

TEST(FusedRowsTest, GivesWhatSeparateOpsDo) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  OnEachTarget([&] {
    for (int round = 0; round < 600; ++round) {
      RandomFormula(round % 2 == 0 ? DType::kF32 : DType::kF64, random).Check();
    }
  });
}

TEST(FusedRowsTest, ARowsBitsDoNotDependOnTheOtherRows) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto run = [](const Value& x, const Value& gain) {
    return FusedRows({x, gain}, "mul 0 1; reduce_sum 2 [1]; div 0 3", {4}, 1)
        .value()[0];
  };
  OnEachTarget([&] {
    for (const int64_t width : {3, 8, 12, 43}) {
      const Value x = RandomTensor(DType::kF32, {4099, width}, random);
      const Value gain = RandomTensor(DType::kF32, {width}, random);
      const Value all = run(x, gain);
      for (const int64_t row : {0, 1, 2, 3, 1000, 4098}) {
        EXPECT_TRUE(SameBits(run(RowOf(x, row), gain), RowOf(all, row)));
      }
    }
  });
}

TEST(FusedRowsTest, RefusesStepsThatDoNotFit) {
  const auto shape_of = [](const char* step, const Shape& x) {
    return ResultShape("fused_rows", {x},
                       {{"steps", step}, {"outputs", Ints{1}}});
  };
  EXPECT_EQ(shape_of("reduce_sum 0 [2,1,1]", {2, 3, 4}).value(),
            Shape({2, 1, 1}));
  for (const char* step :
       {"reduce_sum 0 [1,3,1]", "reduce_sum 0 [2,3,4]", "reshape 0 [25]",
        "slice 0 [2,5]", "slice 0 [2,2]"}) {
    EXPECT_THAT(shape_of(step, {2, 3, 4}), FailsWith("cannot apply")) << step;
  }
  EXPECT_THAT(shape_of("neg 0", {8193}), FailsWith("more than 32768 bytes"));
  EXPECT_THAT(shape_of("neg 0", {0}), FailsWith("is empty"));
  EXPECT_THAT(shape_of("reshape 0 [1", {1}), FailsWith("not an op that fuses"));
  EXPECT_THAT(ResultShape("fused", {{4}},
                          {{"steps", "reshape 0 [4]"}, {"outputs", Ints{1}}}),
              FailsWith("not an op that fuses"));
}

TEST(FusedRowsTest, AFormulaHasAtMost64Values) {
  for (const char* op : {"fused", "fused_rows"}) {
    const auto shape_with = [&](int num_steps) {
      const std::vector<std::string> steps(num_steps, "neg 0");
      return ResultShape(
          op, {{4}},
          {{"steps", absl::StrJoin(steps, "; ")}, {"outputs", Ints{1}}});
    };
    EXPECT_OK(shape_with(63));
    EXPECT_THAT(shape_with(64), FailsWith("more than 64 operands and steps"));
  }
}

// A run polls by estimated cost, so a loop of cheap estimates could not be
// stopped.
TEST(FusedRowsTest, CountsTheCostOfOnlyMovingData) {
  const OperandInfo operands[] = {
      {Type::TensorOf(DType::kF32, {100'000, 1024})}};
  for (const char* step : {"slice 0 [0,512]", "reshape 0 [2,512]"}) {
    const Attributes attributes = {
        {"steps", step}, {"outputs", Ints{1}}, {"by_row", int64_t{1}}};
    Type results[1];
    EXPECT_GT(
        EstimateCost(RuleContext(*BuiltinOps().Find("fused_rows"), attributes,
                                 operands, absl::MakeSpan(results))),
        1e6)
        << step;
  }
}

}  // namespace

}  // namespace mlrt::internal
