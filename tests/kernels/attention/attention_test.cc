// Attention against its formula, and the cache of keys and values.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/builtin_ops.h"
#include "runtime/op/evaluate.h"
#include "tests/kernels/product_testing.h"
#include "tests/support/matchers.h"
#include "tests/support/values.h"

namespace mlrt::internal {
namespace {

using ::testing::ElementsAre;
using ::testing::IsNan;
using Doubles = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr float kLowest = std::numeric_limits<float>::lowest();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

struct Sizes {
  int64_t batch;
  int64_t key_heads;
  int64_t group;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
};

// The rows of a tensor of rank 4, whose other axes broadcast.
class Rows {
 public:
  Rows(const Value& tensor, int64_t heads)
      : shape_(tensor.shape()), heads_(heads), elements_(AsDoubles(tensor)) {}

  const double* At(int64_t sample, int64_t head, int64_t time) const {
    const int64_t line =
        sample % shape_[0] * shape_[1] + head * shape_[1] / heads_;
    return elements_.data() + (line * shape_[2] + time % shape_[2]) * shape_[3];
  }
  int64_t length() const { return shape_[3]; }

 private:
  Shape shape_;
  int64_t heads_;
  Doubles elements_;
};

// A call with random operands and attributes. It has them all with the heads
// first, and with neutral masks in place of those that the op is not given.
class Case {
 public:
  Case(const Sizes& s, std::mt19937& random)
      : s_(s),
        heads_(s.key_heads * s.group),
        scale_(OneOf({1.0, 0.3}, random)),
        soft_cap_(OneOf({0.0, 0.0, 2.0}, random)),
        fill_(OneOf<double>({-kInfinity, -kInfinity, kLowest, -2}, random)),
        zero_rows_(OneOf({0, 1}, random)),
        time_first_(random() % 16),
        group_(OneOf<int64_t>({0, s.group}, random)),
        num_operands_(OneOf({3, 4, 5, 6, 6}, random)) {
    const auto or_one = [&](int64_t size) {
      return random() % 3 == 0 ? 1 : size;
    };
    const auto mask_shape = [&] {
      return Shape{or_one(s.batch), or_one(heads_), or_one(s.queries),
                   random() % 8 == 0 ? 1 : s.keys};
    };
    const DType dtype =
        OneOf({DType::kF32, DType::kF32, DType::kF16, DType::kBF16}, random);
    operands_ = {
        RandomTensor(DType::kF32, {s.batch, heads_, s.queries, s.key_size},
                     random),
        RandomTensor(dtype, {or_one(s.batch), s.key_heads, s.keys, s.key_size},
                     random),
        RandomTensor(dtype,
                     {or_one(s.batch), s.key_heads, s.keys, s.value_size},
                     random),
        Value::Of(0.0F),
        Value::Of(true),
        TensorOf<int64_t>({1, 1, 2}, {0, s.keys})};
    if (num_operands_ > 3 && random() % 3 != 0) {
      const Shape shape = mask_shape();
      operands_[3] =
          Compute("where", {RandomMask(shape, random),
                            RandomTensor(DType::kF32, shape, random),
                            Value::Of(OneOf({-INFINITY, -30.0F}, random))});
    }
    if (num_operands_ > 4 && random() % 3 != 0)
      operands_[4] = RandomMask(mask_shape(), random);
    if (num_operands_ > 5) {
      const Shape shape = {or_one(s.batch), or_one(s.queries), 2};
      std::vector<int64_t> spans;
      while (std::ssize(spans) < shape.num_elements()) {
        const int64_t some = random() % (s.keys + 1);
        spans.push_back(OneOf<int64_t>({0, INT64_MIN, some / 2, some}, random));
        spans.push_back(
            OneOf<int64_t>({s.keys, INT64_MAX, some, some + 3, -1}, random));
      }
      operands_[5] = TensorOf<int64_t>(shape, spans);
    }
  }

  void Check() const {
    ASSERT_OK_AND_ASSIGN(const Value result, Run(operands_));
    ASSERT_EQ(result.shape(),
              (Shape{s_.batch, heads_, s_.queries, s_.value_size}));
    ExpectClose(result, Expected(), 8 + s_.key_size);
    EXPECT_TRUE(SameBits(Run(WithRoomToSpare()).value(), result));
    if (s_.batch < 2) return;
    std::vector<Value> last = operands_;
    for (Value& operand : last) {
      if (!operand.is_scalar())
        operand = RowOf(operand, operand.shape()[0] - 1);
    }
    EXPECT_TRUE(SameBits(Run(last).value(), RowOf(result, s_.batch - 1)));
  }

 private:
  // NaN follows the keys and the values, and the op is told how many count.
  std::vector<Value> WithRoomToSpare() const {
    std::vector<Value> operands = operands_;
    for (int i : {1, 2}) {
      Shape spare = operands[i].shape();
      spare[2] = 3 * i;
      operands[i] = Compute(
          "concat", {operands[i], Filled(operands[i].dtype(), spare, kNan)},
          {{"axis", 2}});
      operands.push_back(Value::Of(s_.keys));
    }
    return operands;
  }

  // Each row shows one run of keys, so that whole blocks are often hidden.
  static Value RandomMask(const Shape& shape, std::mt19937& random) {
    std::vector<bool> shown;
    while (std::ssize(shown) < shape.num_elements()) {
      const int64_t begin = random() % 2 == 0 ? 0 : random() % shape[3];
      const int64_t end = begin + random() % (2 * shape[3]);
      for (int64_t key = 0; key < shape[3]; ++key)
        shown.push_back(key >= begin && key < end);
    }
    return TensorOf<bool>(shape, shown);
  }

  absl::StatusOr<Value> Run(std::vector<Value> operands) const {
    const auto laid_out = [&](const Value& tensor, int bit) {
      return (time_first_ >> bit & 1) != 0 ? Permuted(tensor, {0, 2, 1, 3})
                                           : tensor;
    };
    if (operands.size() == operands_.size()) operands.resize(num_operands_);
    for (int i = 0; i < 3; ++i) operands[i] = laid_out(operands[i], i);
    MLRT_ASSIGN_OR_RETURN(const Value result,
                          RunBothWays("attention", operands,
                                      {{"scale", scale_},
                                       {"soft_cap", soft_cap_},
                                       {"fill", fill_},
                                       {"zero_rows", zero_rows_},
                                       {"time_first", time_first_},
                                       {"group", group_}}));
    return laid_out(result, 3);
  }

  Doubles Expected() const {
    std::vector<Rows> all;
    for (const Value& operand : operands_) {
      Shape shape = operand.is_scalar() ? Shape{1, 1, 1, 1} : operand.shape();
      if (shape.rank() == 3) shape = shape.WithAxis(1, 1);
      all.emplace_back(Value::View(operand, shape, 0, nullptr).value(), heads_);
    }
    Doubles result;
    for (int64_t i = 0; i < s_.batch * heads_ * s_.queries; ++i) {
      const int64_t sample = i / s_.queries / heads_;
      const int64_t head = i / s_.queries % heads_;
      const Doubles weights = Weights(all, sample, head, i % s_.queries);
      result.resize(result.size() + s_.value_size);
      double* const sums = result.data() + i * s_.value_size;
      for (int64_t key = 0; key < s_.keys; ++key) {
        const double* const value = all[2].At(sample, head, key);
        for (int64_t j = 0; j < s_.value_size; ++j)
          sums[j] += weights[key] * value[j];
      }
    }
    return result;
  }

  Doubles Weights(const std::vector<Rows>& all, int64_t sample, int64_t head,
                  int64_t query) const {
    const double* const q = all[0].At(sample, head, query);
    const double* const bias = all[3].At(sample, head, query);
    const double* const visible = all[4].At(sample, head, query);
    const double* const span = all[5].At(sample, head, query);
    Doubles scores(s_.keys, -kInfinity);
    double greatest = -kInfinity;
    for (int64_t key = 0; key < s_.keys; ++key) {
      if (key < span[0] || key >= span[1]) continue;
      const double* const k = all[1].At(sample, head, key);
      double score = 0;
      for (int64_t j = 0; j < s_.key_size; ++j) score += scale_ * q[j] * k[j];
      if (soft_cap_ > 0) score = soft_cap_ * std::tanh(score / soft_cap_);
      if (visible[key % all[4].length()] == 0) score = fill_;
      scores[key] = score + bias[key % all[3].length()];
      greatest = std::max(greatest, scores[key]);
    }
    if (greatest == -kInfinity && zero_rows_ != 0) return Doubles(s_.keys);
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - greatest);
    for (double& score : scores) score /= total;
    return scores;
  }

  const Sizes s_;
  const int64_t heads_;
  const double scale_;
  const double soft_cap_;
  const double fill_;
  const int64_t zero_rows_;
  const int64_t time_first_;
  const int64_t group_;
  const int num_operands_;
  std::vector<Value> operands_;
};

TEST(AttentionTest, MatchesItsFormulaAndKeepsSamplesApart) {
  OnEachTarget([] {
    std::mt19937 random(1);
    for (int round = 0; round < 120; ++round) {
      SCOPED_TRACE(absl::StrCat("round ", round));
      Case({.batch = OneOf({1, 2}, random),
            .key_heads = OneOf({1, 2}, random),
            .group = OneOf({1, 1, 3}, random),
            .queries = OneOf({1, 1, 2, 5, 13}, random),
            .keys = OneOf({0, 1, 2, 17, 40, 128, 129, 270}, random),
            .key_size = OneOf({0, 1, 5, 16, 19}, random),
            .value_size = OneOf({1, 3, 16, 35}, random)},
           random)
          .Check();
    }
    for (int round = 0; round < 3; ++round)
      Case({2, 1, 2, 101, 140, 3, 2}, random).Check();
  });
}

// So many keys that each tile is put aside and taken up again.
TEST(AttentionTest, ALongSequenceIsTakenInStretches) {
  constexpr int64_t kKeys = 30'000;
  std::mt19937 random(2);
  const Value q = RandomTensor(DType::kF32, {1, 1, 130, 3}, random);
  const Value k = RandomTensor(DType::kF32, {1, 1, kKeys, 3}, random);
  const Value result = RunBothWays("attention", {q, k, k}).value();
  const Value scores = Compute("matmul", {q, k}, {{"transpose_b", 1}});
  const Value weights = Compute("softmax", {scores}, {{"axis", -1}});
  ExpectClose(result, AsDoubles(Compute("matmul", {weights, k})), 20);
}

Value Column(const std::vector<float>& elements) {
  return TensorOf<float>({1, 1, std::ssize(elements), 1}, elements);
}

TEST(AttentionTest, AQueryWithNoSoftmaxGivesNanOrZeros) {
  OnEachTarget([] {
    const auto run = [](int64_t zero_rows) {
      return ElementsOf<float>(Compute(
          "attention",
          {Column({1, 1, kNan}), Column({1, 1}), Column({2, 4}),
           Value::Of(0.0F), TensorOf<bool>({3, 1}, {true, false, true})},
          {{"zero_rows", zero_rows}}));
    };
    EXPECT_THAT(run(0), ElementsAre(3, IsNan(), IsNan()));
    EXPECT_THAT(run(1), ElementsAre(3, 0, IsNan()));
    EXPECT_THAT(run(2), ElementsAre(3, 0, 0));
  });
}

// The second query sees nothing, and must not bring in the first key.
TEST(AttentionTest, WhatLiesBeforeAndAfterAllSpansIsNotRead) {
  OnEachTarget([] {
    const Value cache = Column({kNan, 1, 1, kNan});
    const Value spans = TensorOf<int64_t>({1, 3, 2}, {1, 2, 0, 0, 1, 3});
    EXPECT_THAT(
        ElementsOf<float>(Compute("attention",
                                  {Column({1, 1, 1}), cache, cache,
                                   Value::Of(0.0F), Value::Of(true), spans},
                                  {{"zero_rows", 1}})),
        ElementsAre(1, 0, 1));
  });
}

TEST(AttentionTest, RefusesWhatDoesNotFit) {
  const Shape q = {2, 6, 3, 8};
  const Shape k = {2, 6, 5, 8};
  const Shape few = {2, 4, 5, 8};
  const struct {
    std::vector<Shape> operands;
    Attributes attributes;
    const char* error;
  } kCases[] = {
      {{q, {6, 5, 8}, k}, {}, "'keys' must be of rank 4"},
      {{q, {2, 6, 5, 7}, k}, {}, "do not suit keys of size 7"},
      {{q, k, {2, 6, 1, 8}}, {}, "5 keys, but 1 values"},
      {{q, k, {3, 6, 5, 8}}, {}, "do not broadcast"},
      {{q, k, k, {3, 4}}, {}, "do not broadcast"},
      {{q, k, k, {1, 1, 1, 1, 1}}, {}, "'bias' must be of rank 4 or less"},
      {{q, few, few}, {{"group", 2}}, "do not broadcast"},
      {{q, few, few}, {{"group", 0}}, "do not form 4 equal groups"},
      {{q, k, k}, {{"group", kMaxElements}}, "too many heads"},
      {{q, k, k}, {{"group", -1}}, "group must be from 0"},
      {{q, k, k}, {{"time_first", 16}}, "time_first must be from 0 to 15"}};
  for (const auto& [operands, attributes, error] : kCases)
    EXPECT_THAT(ResultShape("attention", operands, attributes),
                FailsWith(error));
  const Value one = Column({1});
  EXPECT_THAT(RunBothWays("attention", {one, one, one, one, Value::Of(true),
                                        TensorOf<int64_t>({1, 1, 1}, {0})}),
              FailsWith("'spans' must be pairs"));
}

absl::StatusOr<Value> AttendToSome(const std::vector<Value>& counts) {
  std::vector<Value> operands = {
      Column({0}),     Column({1, 1, 1}), Column({2, 4, 9}),
      Value::Of(0.0F), Value::Of(true),   TensorOf<int64_t>({1, 1, 2}, {0, 9})};
  operands.insert(operands.end(), counts.begin(), counts.end());
  return RunBothWays("attention", operands);
}

TEST(AttentionTest, CountsMustSuitTheMasks) {
  const auto attend = [](int64_t keys, int64_t values) {
    std::vector<Value> operands = {
        Column({1}),       Column({1, 50, 50}),
        Column({2, 6, 9}), TensorOf<float>({2}, {0, std::log(3.0F)}),
        Value::Of(true),   TensorOf<int64_t>({1, 1, 2}, {0, 9}),
        Value::Of(keys),   Value::Of(values)};
    return RunBothWays("attention", operands);
  };
  // One key broadcasts, so the bias alone decides.
  EXPECT_THAT(ElementsOf<float>(attend(1, 2).value()),
              ElementsAre(testing::FloatNear(5, 1e-5)));
  EXPECT_THAT(ElementsOf<float>(attend(2, 2).value()),
              ElementsAre(testing::FloatNear(6, 1e-5)));
  EXPECT_THAT(attend(3, 3), FailsWith("3 keys, but a mask has 2"));
  EXPECT_THAT(attend(1, 1), FailsWith("2 keys, but 1 values"));
}

TEST(AttentionTest, RefusesCountsThatDoNotFit) {
  const auto count = Value::Of<int64_t>;
  EXPECT_THAT(ElementsOf<float>(AttendToSome({count(2), count(2)}).value()),
              ElementsAre(3));
  for (const int64_t bad : {int64_t{-1}, int64_t{4}, INT64_MIN, INT64_MAX}) {
    EXPECT_THAT(AttendToSome({count(bad), count(2)}),
                FailsWith("there are not"));
    EXPECT_THAT(AttendToSome({count(2), count(bad)}),
                FailsWith("there are not"));
  }
  EXPECT_THAT(AttendToSome({count(2)}), FailsWith("2 keys, but 3 values"));
  EXPECT_THAT(AttendToSome({count(3), count(2)}),
              FailsWith("3 keys, but 2 values"));
  EXPECT_THAT(AttendToSome({Value::OfInts({2}), count(2)}),
              FailsWith("'num_keys' must be a scalar"));
  EXPECT_THAT(AttendToSome({count(2), Value::Of(2.0F)}),
              FailsWith("'num_values'"));
}

TEST(WriteCacheTest, KeepsOldRowsThenAddsNewOnesThenZeros) {
  std::mt19937 random(3);
  for (int round = 0; round < 100; ++round) {
    const int64_t batch = random() % 4;
    const int64_t heads = 1 + random() % 3;
    const int64_t size = round < 5 ? 9001 : OneOf({0, 1, 5, 70}, random);
    const int64_t old_length = random() % 9;
    const int64_t count = random() % 4;
    const int64_t length = count + random() % 9;
    const DType dtype = OneOf({DType::kF32, DType::kF16}, random);
    const Value cache =
        RandomTensor(dtype, {batch, heads, old_length, size}, random);
    const Value rows = RandomTensor(dtype, {batch, heads, count, size}, random);
    std::vector<int64_t> starts(batch);
    for (int64_t& start : starts)
      start = random() % (std::min(old_length, length - count) + 1);

    const Doubles old = AsDoubles(cache);
    const Doubles added = AsDoubles(rows);
    Doubles expected(batch * heads * length * size);
    for (int64_t i = 0; i < batch * heads; ++i) {
      std::copy_n(added.begin() + i * count * size, count * size,
                  std::copy_n(old.begin() + i * old_length * size,
                              starts[i / heads] * size,
                              expected.begin() + i * length * size));
    }
    ASSERT_OK_AND_ASSIGN(
        const Value result,
        RunBothWays("write_cache",
                    {cache, rows, Value::OfInts(starts), Value::Of(length)}));
    EXPECT_EQ(result.shape(), (Shape{batch, heads, length, size}));
    EXPECT_EQ(AsDoubles(result), expected);
  }
}

absl::StatusOr<std::vector<Value>> WriteTwoRows(Value cache, int64_t start,
                                                int64_t length) {
  std::vector<Value> operands = {Value(), Column({8, 9}),
                                 Value::OfInts({start}), Value::Of(length)};
  operands[0] = std::move(cache);
  return Evaluate(*BuiltinOps().Find("write_cache"), std::move(operands));
}

TEST(WriteCacheTest, WritesInPlaceOnlyWhatNothingElseHolds) {
  Value cache = Column({1, 2, 3, 4});
  const void* const data = cache.data();
  EXPECT_THAT(ElementsOf<float>(WriteTwoRows(cache, 0, 4).value()[0]),
              ElementsAre(8, 9, 0, 0));
  const Value written = WriteTwoRows(std::move(cache), 1, 4).value()[0];
  EXPECT_THAT(ElementsOf<float>(written), ElementsAre(1, 8, 9, 0));
  EXPECT_EQ(written.data(), data);
}

Value Part(const Value& x, int64_t axis, int64_t begin, int64_t end) {
  return Compute("slice", {x, Value::OfInts({begin}), Value::OfInts({end}),
                           Value::OfInts({axis})});
}

TEST(WriteCacheTest, AppendsAlongAnyAxisAndSeldomMoves) {
  std::mt19937 random(4);
  const OpDef& op = *BuiltinOps().Find("write_cache");
  for (int64_t axis = -3; axis < 3; ++axis) {
    SCOPED_TRACE(axis);
    const auto rows_of = [&](int64_t count) {
      Shape shape = {2, 3, 2};
      shape[static_cast<int>((axis + 3) % 3)] = count;
      return RandomTensor(DType::kF16, shape, random);
    };
    Value expected = rows_of(0);
    Value cache = expected;
    int moves = 0;
    for (int64_t used = 0, count = 0; used < 200; used += count) {
      count = static_cast<int64_t>(random() % 3);
      const Value rows = rows_of(count);
      expected = Compute("concat", {expected, rows}, {{"axis", axis}});
      const void* const before = cache.data();
      std::vector<Value> operands = {Value(), rows, Value::Of(used),
                                     Value::Of(used + count), Value::Of(used)};
      operands[0] = std::move(cache);
      cache = Evaluate(op, std::move(operands), {{"axis", axis}}).value()[0];
      moves += cache.data() != before ? 1 : 0;
      ASSERT_TRUE(SameBits(Part(cache, axis, 0, used + count), expected));
    }
    EXPECT_LE(moves, 12);
    EXPECT_LT(cache.num_elements(), expected.num_elements() * 3 / 2);
  }
}

// Whether something else still holds the cache may depend on timing.
TEST(WriteCacheTest, GivesTheSameRoomInPlaceAndInACopy) {
  const auto write = [](Value cache) {
    std::vector<Value> operands = {Value(), TensorOf<float>({2, 1}, {-1, -2}),
                                   Value::OfInts({2, 0}), Value::Of<int64_t>(3),
                                   Value::Of<int64_t>(2)};
    operands[0] = std::move(cache);
    return Evaluate(*BuiltinOps().Find("write_cache"), std::move(operands),
                    {{"axis", 1}})
        .value()[0];
  };
  Value cache = TensorOf<float>({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  const void* const data = cache.data();
  const Value copied = write(cache);
  const Value in_place = write(std::move(cache));
  EXPECT_THAT(ElementsOf<float>(copied), ElementsAre(1, 2, -1, 4, -2, 0, 0, 8));
  EXPECT_TRUE(SameBits(in_place, copied));
  EXPECT_EQ(in_place.data(), data);
}

TEST(WriteCacheTest, RefusesCountsAndAxesThatDoNotFit) {
  const Value cache = Column({1, 2, 3, 4});
  const auto n = Value::Of<int64_t>;
  const auto write = [&](Value start, Value length, Value used, int64_t axis) {
    return RunBothWays("write_cache",
                       {cache, Column({9}), std::move(start), std::move(length),
                        std::move(used)},
                       {{"axis", axis}});
  };
  for (const int64_t used : {int64_t{-1}, int64_t{5}, INT64_MAX})
    EXPECT_THAT(write(n(0), n(4), n(used), 2), FailsWith("cannot go from"));
  for (const int64_t length : {int64_t{-1}, INT64_MAX})
    EXPECT_THAT(write(n(0), n(length), n(2), 2), FailsWith("cannot go from"));
  EXPECT_THAT(write(n(0), n(kMaxElements), n(2), 2),
              FailsWith("cannot have length"));
  EXPECT_THAT(write(n(3), n(4), n(2), 2), FailsWith("cannot write"));
  EXPECT_THAT(write(n(0), n(4), Value::OfInts({1, 1}), 2), FailsWith("'used'"));
  EXPECT_THAT(write(n(0), n(4), n(2), 4), FailsWith("axis"));
  EXPECT_THAT(write(n(0), n(4), n(1), 1), FailsWith("as the cache is"));
  EXPECT_THAT(
      RunBothWays("write_cache", {cache, cache, Value::OfInts({0}), n(1)},
                  {{"axis", 0}}),
      FailsWith("'starts' must be a scalar"));
}

TEST(WriteCacheTest, RefusesPlacesOutsideTheCache) {
  const Value cache = Column({1, 2, 3, 4});
  const int64_t kCases[][2] = {{-1, 4}, {3, 4},         {5, 9},
                               {0, 1},  {INT64_MAX, 4}, {INT64_MIN, 4}};
  for (const auto& [start, length] : kCases)
    EXPECT_THAT(WriteTwoRows(cache, start, length), FailsWith("cannot write"));
  for (const int64_t length : {int64_t{-1}, INT64_MAX})
    EXPECT_THAT(WriteTwoRows(cache, 0, length),
                FailsWith("cannot have length"));
  EXPECT_THAT(WriteTwoRows(Filled(DType::kF32, {1, 1, 4, 2}, 0), 0, 4),
              FailsWith("'rows' must be as the cache is"));
  EXPECT_THAT(RunBothWays("write_cache", {cache, cache, Value::OfInts({}),
                                          Value::Of<int64_t>(4)}),
              FailsWith("'starts' must be a scalar, or one for each sample"));
}

}  // namespace
}  // namespace mlrt::internal
