#include <cstdint>
#include <limits>
#include <random>
#include <thread>
#include <vector>

#include "kernels/matmul/gemm.h"
#include "kernels/matmul/tiling.h"
#include "runtime/base/thread_slot.h"
#include "tests/kernels/product_testing.h"
#include "tests/support/matchers.h"
#include "tests/support/values.h"

namespace mlrt::internal {
namespace {

using ::testing::ElementsAre;

constexpr int64_t kAny = kUnknownDim;

Attributes TransposeB(int64_t transpose) {
  return {{"transpose_b", transpose}};
}

// Checks one product against plain loops, and some rows against their own call.
void CheckProduct(DType dtype, int64_t rows, int64_t depth, int64_t columns,
                  bool transpose, std::mt19937& random) {
  SCOPED_TRACE(absl::StrCat(dtype, " ", rows, "x", depth, "x", columns,
                            transpose ? " transposed" : ""));
  const Value a = RandomTensor(dtype, {rows, depth}, random);
  const Value b = RandomTensor(
      dtype, transpose ? Shape{columns, depth} : Shape{depth, columns}, random);
  ASSERT_OK_AND_ASSIGN(const Value c,
                       RunBothWays("matmul", {a, b}, TransposeB(transpose)));
  ASSERT_EQ(c.shape(), (Shape{rows, columns}));

  const std::vector<double> left = AsDoubles(a);
  const std::vector<double> right = AsDoubles(b);
  std::vector<double> expected(rows * columns);
  for (int64_t i = 0; i < rows * columns; ++i) {
    const int64_t row = i / columns;
    const int64_t column = i % columns;
    for (int64_t k = 0; k < depth; ++k) {
      expected[i] +=
          left[row * depth + k] *
          right[transpose ? column * depth + k : k * columns + column];
    }
  }
  ExpectClose(c, expected, depth);
  ExpectRowsAloneGive(c, "matmul", {a, b}, TransposeB(transpose));
}

TEST(MatmulTest, RaggedShapesMatchPlainLoopsWithTheSameBitsOnEveryPath) {
  OnEachTarget([] {
    constexpr DType kTypes[] = {DType::kF32, DType::kF64, DType::kF32,
                                DType::kI32, DType::kF32, DType::kU64};
    constexpr int64_t kColumns[] = {0,  1,  2,  3,  7,  8,  15, 16,
                                    17, 32, 40, 48, 64, 65, 96, 131};
    std::mt19937 random(1);
    for (int round = 0; round < 400; ++round) {
      const int64_t rows = random() % (round % 4 == 0 ? 3 : 21);
      const int64_t depth = random() % 70;
      const int64_t columns = kColumns[random() % 16];
      CheckProduct(kTypes[round % 6], rows, depth, columns, random() % 3 == 0,
                   random);
    }
  });
}

TEST(MatmulTest, BlocksAndTasksChangeNoBit) {
  OnEachTarget([] {
    constexpr int64_t kSizes[][3] = {
        {1, 301, 531}, {2, 60, 1100}, {5, 141, 200}, {13, 700, 70},
        {401, 19, 85}, {900, 130, 1}, {50, 9, 700}};
    std::mt19937 random(2);
    for (const auto& [rows, depth, columns] : kSizes) {
      CheckProduct(DType::kF32, rows, depth, columns, false, random);
      CheckProduct(DType::kF64, rows, depth, columns, false, random);
      CheckProduct(DType::kF32, rows, depth, columns, true, random);
    }
  });
}

// Runs the last third of the tiles on another thread, from the back.
class HelpedHost final : public KernelHost {
 public:
  absl::Status CheckForStop() override { return absl::OkStatus(); }
  absl::Status ParallelFor(int64_t count,
                           absl::FunctionRef<void(int64_t)> tile) override {
    const int64_t own = count - count / 3;
    for (int64_t i = 0; i < own; ++i) tile(i);
    std::thread([&, slot = ThisThreadSlot() + 1] {
      SetThisThreadSlot(slot);
      for (int64_t i = count - 1; i >= own; --i) tile(i);
    }).join();
    return absl::OkStatus();
  }
};

TEST(ProductTilingTest, EachThreadRetracesItsTilesOnTheNextCall) {
  const ProductTiling tiling(
      {.nanos = 3000, .rows = 1, .columns = 380, .panel_width = 16});
  HelpedHost host;
  const auto first_columns = [&] {
    std::vector<int64_t> columns;
    EXPECT_OK(tiling.ForEachTile(host, [&](const ProductTile& tile) {
      columns.push_back(tile.first_column);
    }));
    return columns;
  };
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(first_columns(), ElementsAre(0, 64, 128, 192, 320, 256));
    EXPECT_THAT(first_columns(), ElementsAre(192, 128, 64, 0, 256, 320));
  }
}

TEST(ProductTilingTest, ManyThreadsEachGetSeveralTiles) {
  class ManyThreads final : public KernelHost {
    absl::Status CheckForStop() override { return absl::OkStatus(); }
    absl::Status ParallelFor(int64_t count,
                             absl::FunctionRef<void(int64_t)> tile) override {
      EXPECT_GE(count, 4 * NumThreads());
      for (int64_t i = 0; i < count; ++i) tile(i);
      return absl::OkStatus();
    }
    int NumThreads() const override { return 64; }
  } host;
  const ProductTiling tiling(
      {.nanos = 5e6, .rows = 512, .columns = 1024, .panel_width = 16});
  int64_t elements = 0;
  EXPECT_OK(tiling.ForEachTile(host, [&](const ProductTile& tile) {
    elements += tile.rows * tile.columns;
  }));
  EXPECT_EQ(elements, 512 * 1024);
}

// The matrix of `tensor` that broadcasting gives to place `index` of `result`.
Value MatrixAt(const Value& tensor, const Shape& result, int64_t index) {
  const Shape& shape = tensor.shape();
  const int rank = shape.rank();
  int64_t offset = 0;
  for (int from_end = 3; from_end <= rank; ++from_end) {
    const int64_t size = result[result.rank() - from_end];
    const int axis = rank - from_end;
    offset += index % size % shape[axis] * shape.Product(axis + 1, rank);
    index /= size;
  }
  return Value::View(tensor, {shape[rank - 2], shape[rank - 1]},
                     offset * SizeOf(tensor.dtype()), nullptr)
      .value();
}

TEST(MatmulTest, LeadingAxesBroadcast) {
  const Shape kCases[][2] = {
      {{32, 1, 9}, {9, 20}},
      {{3, 9}, {4, 9, 20}},
      {{2, 3, 2, 5}, {2, 1, 5, 7}},
      {{2, 1, 2, 5}, {3, 5, 1}},
      {{300, 1, 32}, {300, 32, 32}},
      {{3, 40, 100}, {3, 100, 170}},
      {{2, 1, 2, 1, 3, 2, 2, 3}, {1, 2, 2, 1, 1, 2, 3, 2}},
  };
  std::mt19937 random(3);
  for (const auto& [a_shape, b_shape] : kCases) {
    SCOPED_TRACE(absl::StrCat(a_shape, b_shape));
    const Value a = RandomTensor(DType::kF32, a_shape, random);
    const Value b = RandomTensor(DType::kF32, b_shape, random);
    ASSERT_OK_AND_ASSIGN(const Value c, RunBothWays("matmul", {a, b}));
    const Shape& shape = c.shape();
    for (int64_t i = 0; i < shape.Product(0, shape.rank() - 2); ++i) {
      ASSERT_OK_AND_ASSIGN(const Value alone,
                           RunBothWays("matmul", {MatrixAt(a, shape, i),
                                                  MatrixAt(b, shape, i)}));
      ASSERT_TRUE(SameBits(alone, MatrixAt(c, shape, i))) << "matrix " << i;
    }
  }
}

TEST(MatmulTest, VectorsLoseTheirAxis) {
  const Value vector = TensorOf<float>({2}, {1, 10});
  const Value matrix = TensorOf<float>({2, 2}, {1, 2, 3, 4});
  EXPECT_TRUE(SameBits(RunBothWays("matmul", {vector, matrix}).value(),
                       TensorOf<float>({2}, {31, 42})));
  EXPECT_TRUE(SameBits(RunBothWays("matmul", {matrix, vector}).value(),
                       TensorOf<float>({2}, {21, 43})));
  EXPECT_TRUE(SameBits(RunBothWays("matmul", {vector, vector}).value(),
                       Value::Of(101.0F)));
}

TEST(MatmulTest, IntegersWrapAround) {
  constexpr int32_t kMax = std::numeric_limits<int32_t>::max();
  ASSERT_OK_AND_ASSIGN(
      const Value c,
      RunBothWays("matmul", {TensorOf<int32_t>({1, 2}, {kMax, -3}),
                             TensorOf<int32_t>({2, 2}, {2, 0, 0, 5})}));
  EXPECT_THAT(ElementsOf<int32_t>(c), ElementsAre(-2, -15));
}

TEST(MatmulTest, KeepsWhatIsKnownOfShapes) {
  const Shape kCases[][3] = {
      {{kAny, 1, kAny}, {8, 3}, {kAny, 1, 3}},
      {{kAny, 2, 8}, {5, 1, kAny, kAny}, {5, kAny, 2, kAny}},
      {{kAny}, {4, 8, 3}, {4, 3}},
      {{2, 8}, Shape::Unranked(), Shape::Unranked()},
  };
  for (const auto& [a, b, expected] : kCases) {
    EXPECT_EQ(ResultShape("matmul", {a, b}).value(), expected);
  }
  EXPECT_EQ(ResultShape("matmul", {{1, 8}, {kAny, 8}}, TransposeB(1)).value(),
            (Shape{1, kAny}));
}

TEST(MatmulTest, RefusesWhatDoesNotFit) {
  EXPECT_THAT(ResultShape("matmul", {{2, 3}, {4, 5}}),
              FailsWith("the inner dimensions are 3 and 4"));
  EXPECT_THAT(ResultShape("matmul", {{2, 1, 3}, {4, 3, 5}}),
              FailsWith("do not broadcast"));
  EXPECT_THAT(ResultShape("matmul", {Shape(), {1}}), FailsWith("a scalar"));
  EXPECT_THAT(ResultShape("matmul", {{kMaxElements, 0}, {0, kMaxElements}}),
              FailsWith("more than 2^48 elements"));
  const Value bytes = TensorOf<int8_t>({1}, {1});
  EXPECT_THAT(RunBothWays("matmul", {bytes, bytes}), FailsWith("operand 'a'"));
  EXPECT_THAT(RunBothWays("matmul", {TensorOf<float>({1}, {1}), bytes}),
              FailsWith("operand 'b' must be a tensor of f32"));
}

}  // namespace

}  // namespace mlrt::internal
