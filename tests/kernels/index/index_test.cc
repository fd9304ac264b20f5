// The ops that read, write or list places in a tensor.

#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#include "tests/kernels/move_testing.h"
#include "tests/support/matchers.h"
#include "tests/support/values.h"

namespace mlrt::internal {
namespace {

constexpr int kTrials = 300;

Value Matrix(int64_t rows, const Index& elements) {
  return TensorOf<int64_t>({rows, std::ssize(elements) / rows}, elements);
}

int64_t Wrapped(int64_t index, int64_t length) {
  return (index + length) % length;
}

TEST(GatherTest, MatchesTheModel) {
  Dice dice;
  for (int trial = 0; trial < kTrials; ++trial) {
    const bool is_large = trial < 4;
    const Value x = is_large ? dice.Tensor(DType::kF64, {30, 300})
                             : dice.Tensor(dice.AnyShape(1, 6));
    const int axis = is_large ? trial % 2 : dice.Below(x.shape().rank());
    const int64_t length = x.shape()[axis];
    if (length == 0) continue;
    const Value indices = dice.Indices(
        is_large ? Shape{axis == 0 ? 200 : 2000} : dice.AnyShape(0, 3), length);
    const int rank = indices.shape().rank();
    Shape shape = x.shape().WithoutAxis(axis);
    for (int i = 0; i < rank; ++i) {
      shape = shape.WithAxis(axis + i, indices.shape()[i]);
    }
    const Value expected = Build(x.dtype(), shape, [&](Index index) {
      const auto first = index.begin() + axis;
      const int64_t picked = IntAt(indices, Index(first, first + rank));
      index.insert(index.erase(first, first + rank), Wrapped(picked, length));
      return ElementAt(x, index);
    });
    ASSERT_TRUE(
        Gives(Apply("gather", {x, indices}, {{"axis", axis}}), expected));
  }
}

TEST(GatherTest, NamesTheFirstBadIndex) {
  const Value x = Iota({3});
  EXPECT_THAT(Apply("gather", {x, Ints({0, -4, 9})}), FailsWith("index -4 is"));
  EXPECT_THAT(Apply("gather", {x, Int(3)}), FailsWith("index 3 is out of"));
  EXPECT_THAT(Apply("gather", {x, Int(INT64_MIN)}), FailsWith("out of range"));
  EXPECT_THAT(Apply("gather", {x, Value::Of(UINT64_MAX)}), FailsWith("range"));
  EXPECT_THAT(Apply("gather", {x, Int(-1)}, {{"negative", 0}}),
              FailsWith("-1"));
  EXPECT_THAT(Apply("gather", {Iota({0, 2}), Int(0)}), FailsWith("length 0"));
  EXPECT_THAT(Apply("gather", {Iota({2, 0}), Ints({1, 2})}),
              FailsWith("index 2"));
}

TEST(GatherTest, CannotFailOnIndicesKnownToBeInRange) {
  const Type x = Type::TensorOf(DType::kF32, {3, kUnknownDim});
  EXPECT_FALSE(MayFail("gather", {x, Ints({-3, 2})}));
  EXPECT_TRUE(MayFail("gather", {x, Int(3)}));
  EXPECT_TRUE(MayFail("gather", {x, Int(-1)}, {{"negative", 0}}));
  EXPECT_TRUE(MayFail("gather", {x, Int(0)}, {{"axis", 1}}));
  EXPECT_TRUE(MayFail("gather", {x, Type::Scalar(DType::kI64)}));
  EXPECT_FALSE(MayFail("gather_nd", {x, Ints({2})}));
  EXPECT_TRUE(MayFail("gather_nd", {x, Ints({2, 0})}));
}

TEST(ElementsTest, GatherAndScatterMatchTheModel) {
  Dice dice;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Value x = dice.Tensor(dice.AnyShape(1));
    if (x.num_elements() == 0) continue;
    const int axis = dice.Below(x.shape().rank());
    Shape shape = x.shape();
    shape[dice.Below(shape.rank())] -= dice.Below(2);
    shape[axis] = dice.Between(0, 5);
    const Value indices = dice.Indices(shape, x.shape()[axis]);
    const auto place = [&](const Value& tensor, Index index) {
      index[axis] = Wrapped(IntAt(indices, index), x.shape()[axis]);
      return ElementAt(tensor, index);
    };
    ASSERT_TRUE(Gives(Apply("gather_elements", {x, indices}, {{"axis", axis}}),
                      Build(x.dtype(), shape, [&](const Index& index) {
                        return place(x, index);
                      })));

    const Value updates = dice.Tensor(x.dtype(), shape);
    Value expected = x;
    ASSERT_OK(expected.MakeWritable(nullptr));
    ForEachIndex(shape, [&](const Index& index) {
      std::memcpy(const_cast<void*>(place(expected, index)),
                  ElementAt(updates, index), SizeOf(x.dtype()));
    });
    ASSERT_TRUE(Gives(
        Apply("scatter_elements", {x, indices, updates}, {{"axis", axis}}),
        expected));
  }
  EXPECT_THAT(Apply("gather_elements", {Iota({2, 1}), Matrix(1, {0, 0})}),
              FailsWith("do not fit"));
}

TEST(GatherNdTest, TakesSlicesAtTuples) {
  const Value x = Iota({2, 2, 2});
  EXPECT_TRUE(Gives(Apply("gather_nd", {x, Matrix(2, {0, 1, -1, 0})}),
                    Matrix(2, {2, 3, 4, 5})));
  EXPECT_TRUE(Gives(Apply("gather_nd", {x, Ints({1, 0, 1})}), Int(5)));
  EXPECT_TRUE(Gives(Apply("gather_nd", {x, Ints({})}), x));
  EXPECT_TRUE(
      Gives(Apply("gather_nd", {x, Matrix(2, {1, 1})}, {{"batch_dims", 1}}),
            Matrix(2, {2, 3, 6, 7})));
  EXPECT_THAT(Apply("gather_nd", {x, Ints({0, 2})}), FailsWith("index 2"));
  EXPECT_THAT(Apply("gather_nd", {x, Iota({4})}), FailsWith("reach past"));
  EXPECT_THAT(Apply("gather_nd", {x, Iota({3, 1})}, {{"batch_dims", 1}}),
              FailsWith("batch dimensions"));
}

TEST(ScatterNdTest, AppliesUpdatesInOrder) {
  const auto scatter = [](const char* reduction) {
    return Apply("scatter_nd",
                 {Iota({2, 2}), Matrix(2, {1, -1}), Matrix(2, {5, 1, 4, 2})},
                 {{"reduction", reduction}});
  };
  EXPECT_TRUE(Gives(scatter("none"), Matrix(2, {0, 1, 4, 2})));
  EXPECT_TRUE(Gives(scatter("add"), Matrix(2, {0, 1, 11, 6})));
  EXPECT_TRUE(Gives(scatter("mul"), Matrix(2, {0, 1, 40, 6})));
  EXPECT_TRUE(Gives(scatter("min"), Matrix(2, {0, 1, 2, 1})));
  EXPECT_TRUE(Gives(scatter("max"), Matrix(2, {0, 1, 5, 3})));
  EXPECT_THAT(scatter("sub"), FailsWith("unknown reduction"));
  EXPECT_THAT(Apply("scatter_nd", {Iota({2, 2}), Ints({0}), Iota({3})}),
              FailsWith("call for [2]"));
  EXPECT_THAT(Apply("scatter_nd", {Iota({2}), Ints({2}), Int(0)}),
              FailsWith("index 2"));
  const Value nan = Value::Of(NAN);
  EXPECT_TRUE(Gives(Apply("scatter_nd", {Value::Of(1.0F), Ints({}), nan},
                          {{"reduction", "min"}}),
                    nan));
}

TEST(ScatterNdTest, WritesInPlaceOnTheLastUse) {
  Value x = Iota({100, 2});
  const void* storage = x.data();
  x = Consume("scatter_nd", std::move(x), {Ints({7}), Ints({-1, -2})});
  EXPECT_EQ(x.data(), storage);
  EXPECT_EQ(IntAt(x, {7, 1}), -2);
}

template <typename T>
absl::StatusOr<Value> Range(T start, T limit, T delta) {
  return Apply("range", {Value::Of(start), Value::Of(limit), Value::Of(delta)});
}

TEST(RangeTest, StopsBeforeTheLimit) {
  EXPECT_TRUE(Gives(Range<int64_t>(10, 3, -3), Ints({10, 7, 4})));
  EXPECT_TRUE(Gives(Range<int64_t>(3, 3, 1), Ints({})));
  EXPECT_TRUE(Gives(Range<int64_t>(0, 70000, 1), Iota({70000})));
  EXPECT_TRUE(Gives(Range(INT64_MIN, INT64_MAX, INT64_MAX),
                    Ints({INT64_MIN, -1, INT64_MAX - 1})));
  EXPECT_TRUE(
      Gives(Range<int8_t>(127, -128, -128), TensorOf<int8_t>({2}, {127, -1})));
  EXPECT_TRUE(
      Gives(Range(1.0F, 2.1F, 0.5F), TensorOf<float>({3}, {1, 1.5, 2})));
  EXPECT_THAT(Range(0, 1, 0), FailsWith("not 0"));
  EXPECT_THAT(Range(0.0F, NAN, 1.0F), FailsWith("are numbers"));
  EXPECT_THAT(Range(0.0F, INFINITY, 1.0F), FailsWith("2^48"));
}

TEST(NonZeroTest, ListsIndicesByAxis) {
  EXPECT_TRUE(Gives(
      Apply("non_zero", {TensorOf<float>({2, 3}, {0, 2, -0.0F, NAN, 0, -1})}),
      Matrix(2, {0, 1, 1, 1, 0, 2})));
  EXPECT_TRUE(Gives(Apply("non_zero", {TensorOf<int8_t>({2}, {0, -128})}),
                    Matrix(1, {1})));
  EXPECT_TRUE(Gives(Apply("non_zero", {Iota({0, 3})}), Iota({2, 0})));
  EXPECT_TRUE(Gives(Apply("non_zero", {Int(4)}), Iota({0, 1})));
}

}  // namespace

}  // namespace mlrt::internal
