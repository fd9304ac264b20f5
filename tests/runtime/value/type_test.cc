// Element types, shapes and types.

#include "runtime/value/type.h"

#include <cstdint>
#include <optional>

#include "runtime/value/dtype.h"
#include "runtime/value/shape.h"
#include "tests/support/matchers.h"

namespace mlrt::internal {
namespace {

constexpr int64_t kAny = kUnknownDim;

Type F32(const Shape& shape) { return Type::TensorOf(DType::kF32, shape); }

TEST(DTypeTest, NamesAndCppTypesAgree) {
  for (int i = 0; i < kNumDTypes; ++i) {
    const auto dtype = static_cast<DType>(i);
    EXPECT_EQ(DTypeNamed(Name(dtype)), dtype);
    if (IsHalf(dtype)) continue;
    VisitNumberOrBool(dtype, [&]<typename T>(T) {
      EXPECT_EQ(DTypeOf<T>(), dtype);
      EXPECT_EQ(sizeof(T), SizeOf(dtype));
    });
  }
  EXPECT_EQ(DTypeNamed("f128"), std::nullopt);
}

TEST(ShapeTest, RefusesDimensionsThatNoTensorCanHave) {
  EXPECT_OK(Shape::From({kMaxElements, 0, 1}));
  EXPECT_THAT(Shape::From({2, -1}), FailsWith("negative"));
  EXPECT_THAT(Shape::From({kMaxElements, 0, 2}), FailsWith("2^48"));
  EXPECT_THAT(Shape::From({INT64_MAX, INT64_MAX}), FailsWith("2^48"));
  EXPECT_THAT(Shape::From({1, 1, 1, 1, 1, 1, 1, 1, 1}), FailsWith("rank 9"));
}

TEST(ShapeTest, CountsAndEditsAxes) {
  const Shape shape = {2, kAny, 4};
  EXPECT_EQ(shape.num_elements(), kAny);
  EXPECT_EQ(shape.Product(2, 3), 4);
  EXPECT_EQ(Shape().num_elements(), 1);
  EXPECT_EQ(shape.WithAxis(1, 7).ToString(), "[2,7,?,4]");
  EXPECT_EQ(shape.WithoutAxis(1).ToString(), "[2,4]");
  EXPECT_EQ(*NormalizeAxis(-3, 3), 0);
  EXPECT_THAT(NormalizeAxis(0, 0), FailsWith("out of range"));
}

TEST(ShapeTest, BroadcastsWhatIsKnown) {
  EXPECT_EQ(*Broadcast({3, 1}, {5, 1, 0}), Shape({5, 3, 0}));
  EXPECT_EQ(*Broadcast({kAny, kAny, 1}, {4, 1, kAny}), Shape({4, kAny, kAny}));
  EXPECT_EQ(*Broadcast({2}, Shape::Unranked()), Shape::Unranked());
  EXPECT_THAT(Broadcast({2}, {0}), FailsWith("do not broadcast"));
}

TEST(TypeTest, JoinIsTheLeastTypeThatAcceptsBoth) {
  const Type lists[] = {Type::EmptyList(DType::kF32),
                        Type::ListOf(DType::kF32, {}),
                        Type::ListOf(DType::kF32, {2, 3}),
                        Type::ListOf(DType::kF32, {2, 4}),
                        Type::ListOf(DType::kF32, {2, kAny}),
                        Type::ListOf(DType::kF32, {kAny, kAny}),
                        Type::ListOf(DType::kF32)};
  for (const Type& a : lists) {
    for (const Type& b : lists) {
      const Type joined = Type::Join(a, b).value();
      EXPECT_EQ(Type::Join(b, a), joined);
      for (const Type& c : lists) {
        EXPECT_EQ(c.Accepts(a) && c.Accepts(b), c.Accepts(joined));
      }
    }
  }
  EXPECT_EQ(Type::Join(lists[2], lists[3]), lists[4]);
  EXPECT_EQ(Type::Join(F32({2, 3}), lists[2]), std::nullopt);
  EXPECT_EQ(Type::Join(F32({}), Type::Scalar(DType::kF64)), std::nullopt);
}

TEST(TypeTest, APromiseAcceptsInTheOtherDirection) {
  EXPECT_TRUE(F32({kAny}).AsFuture().Accepts(F32({2}).AsFuture()));
  EXPECT_FALSE(F32({kAny}).AsPromise().Accepts(F32({2}).AsPromise()));
  EXPECT_TRUE(F32({2}).AsPromise().Accepts(F32({kAny}).AsPromise()));
}

TEST(TypeTest, PrintsAsInAssembly) {
  EXPECT_EQ(F32({}).ToString(), "f32");
  EXPECT_EQ(F32({2}).Widest().AsPromise().ToString(), "promise<f32[*]>");
  EXPECT_EQ(Type::EmptyList(DType::kU8).ToString(), "list<u8[!]>");
  EXPECT_EQ(Type::None().AsFuture().ToString(), "future<none>");
}

}  // namespace

}  // namespace mlrt::internal
