// The matrix product.

#include <algorithm>
#include <cstdint>
#include <memory>

#include "kernels/matmul/gemm.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

using simd::Layout;

// An operand as a batch of matrices.
struct Matrices {
  int batch_rank;
  int64_t rows;
  int64_t columns;
};

// A vector is one row.
Matrices AsMatrices(const Shape& shape) {
  const int rank = shape.rank();
  return {std::max(rank - 2, 0), rank == 1 ? 1 : shape[rank - 2], shape.back()};
}

// Operand `b`, which has a rank of at least 1.
struct RightOperand {
  explicit RightOperand(const RuleContext& context) {
    const Matrices b = AsMatrices(context.shape(1));
    batch_rank = b.batch_rank;
    is_transposed =
        context.shape(1).rank() == 1 || context.Int("transpose_b") != 0;
    depth = is_transposed ? b.columns : b.rows;
    columns = is_transposed ? b.rows : b.columns;
  }

  // This decides the order of summation, so it may not depend on `a`.
  Layout layout() const {
    constexpr int64_t kShortestDot = 16;
    if (columns == 1 || (is_transposed && depth >= kShortestDot)) {
      return Layout::kDots;
    }
    return is_transposed ? Layout::kColumns : Layout::kRows;
  }

  int batch_rank;
  bool is_transposed;
  int64_t depth;
  int64_t columns;
};

Shape BatchOf(const Shape& shape) {
  Shape batch;
  for (int axis = 0; axis < shape.rank() - 2; ++axis) {
    batch.push_back(shape[axis]);
  }
  return batch;
}

absl::Status MatmulTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.Expect(
      context.type(0).is_tensor() && SizeOf(context.dtype(0)) >= 4, 0,
      "a tensor of f32, f64, or 32- or 64-bit integers"));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(1, context.dtype(0)));
  context.result() = Type::TensorOf(context.dtype(0));
  return absl::OkStatus();
}

absl::Status MatmulShapes(RuleContext& context) {
  const Shape& a = context.shape(0);
  const Shape& b = context.shape(1);
  if (a.is_scalar() || b.is_scalar()) {
    return Invalid("cannot multiply shapes ", a, " and ", b,
                   ": a scalar is not a matrix");
  }
  if (!a.has_rank() || !b.has_rank()) return absl::OkStatus();
  const RightOperand right(context);
  if (a.back() != right.depth && a.back() != kUnknownDim &&
      right.depth != kUnknownDim) {
    return Invalid("cannot multiply shapes ", a, " and ", b,
                   ": the inner dimensions are ", a.back(), " and ",
                   right.depth);
  }
  Shape& result = context.result().shape;
  result = BatchOf(a);
  if (right.batch_rank > 0) {
    MLRT_ASSIGN_OR_RETURN(result, Broadcast(result, BatchOf(b)));
  }
  if (a.rank() > 1) result.push_back(a[a.rank() - 2]);
  if (b.rank() > 1) result.push_back(right.columns);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const PackedConstant>> PackMatmul(
    const RuleContext& context) {
  const Value& b = *context.constant(1);
  if (b.is_scalar() || b.num_elements() == 0) return nullptr;
  const RightOperand right(context);
  if (right.layout() == Layout::kDots) return nullptr;
  const WeightAxes axes = {
      .matrices = {b.shape().Product(0, right.batch_rank),
                   right.depth * right.columns},
      .inner_depth = {right.depth, right.is_transposed ? 1 : right.columns},
      .columns = {right.columns, right.is_transposed ? right.depth : 1},
  };
  return PackedWeights::Shared(b, axes,
                               VisitProductType(b.dtype(), []<typename T>(T) {
                                 return GemmKernelsFor<T>().panel_width;
                               }));
}

// Which matrix of each operand goes into each product of the batch.
class Batch {
 public:
  struct Operands {
    int64_t a = 0;
    int64_t b = 0;
  };

  Batch(const Shape& a, const Shape& b) {
    Operands stride = {1, 1};
    for (int from_end = 3; from_end <= std::max(a.rank(), b.rank());
         ++from_end) {
      const int64_t in_a = from_end <= a.rank() ? a[a.rank() - from_end] : 1;
      const int64_t in_b = from_end <= b.rank() ? b[b.rank() - from_end] : 1;
      if (in_b == 1 && rank_ == 0) {
        folded_ *= in_a;
      } else if (in_a > 1 || in_b > 1) {
        axes_[rank_++] = {std::max(in_a, in_b),
                          {in_a > 1 ? stride.a : 0, in_b > 1 ? stride.b : 0}};
        size_ *= std::max(in_a, in_b);
        stride = {stride.a * in_a, stride.b * in_b};
      }
    }
  }

  // This many neighboring matrices of `a` meet the same one of `b`. They count
  // as one taller matrix.
  int64_t folded() const { return folded_; }
  int64_t size() const { return size_; }

  Operands At(int64_t index) const {
    Operands operands;
    for (int axis = 0; axis < rank_; ++axis) {
      int64_t position = index;
      if (axis + 1 < rank_) {
        position = index % axes_[axis].size;
        index /= axes_[axis].size;
      }
      operands.a += position * axes_[axis].stride.a;
      operands.b += position * axes_[axis].stride.b;
    }
    return operands;
  }

 private:
  struct Axis {
    int64_t size;
    Operands stride;
  };
  Axis axes_[kMaxRank - 2] = {};  // The innermost first.
  int rank_ = 0;
  int64_t folded_ = 1;
  int64_t size_ = 1;
};

template <typename T>
absl::Status PrepareMatmulOf(PrepareContext& context) {
  const simd::GemmKernels<T>& kernels = GemmKernelsFor<T>();
  const RightOperand right(context);
  const Batch batch(context.shape(0), context.shape(1));
  Layout layout = right.layout();
  // Its `b` stays null unless the operand is packed.
  simd::Product<T> whole = {
      .rows = AsMatrices(context.shape(0)).rows * batch.folded(),
      .depth = right.depth,
      .columns = right.columns,
      .a_stride = right.depth,
      .b_stride = layout == Layout::kRows ? right.columns : right.depth,
      .panel_stride = kernels.panel_width,
      .c_stride = right.columns,
  };
  int64_t b_size = right.depth * right.columns;
  if (const auto* packed = context.packed<PackedWeights>()) {
    layout = Layout::kPanels;
    whole.b = packed->panels.data<T>();
    whole.b_stride = kernels.panel_width;
    whole.panel_stride = right.depth * kernels.panel_width;
    b_size = packed->panels.shape().Product(1, 4);
  }
  const auto with_operands = [whole](const KernelCall& call) {
    simd::Product<T> product = whole;
    product.a = call.in<T>(0);
    if (whole.b == nullptr) product.b = call.in<T>(1);
    product.c = call.out<T>();
    return product;
  };

  // Unpacked weights that are read once need long rows to be prefetched well.
  const bool streams_rows =
      layout == Layout::kRows && whole.rows <= simd::kTileRows;
  // The weights are fetched again for each block of rows.
  const int64_t most_rows = 2 * ProductTiling::kMostRows;
  const ProductTiling tiling({.dtype = context.dtype(0),
                              .matrices = batch.size(),
                              .rows = whole.rows,
                              .depth = whole.depth,
                              .columns = whole.columns,
                              .panel_width = kernels.panel_width,
                              .most_rows = most_rows,
                              .ample_rows = most_rows,
                              .ample_columns = streams_rows ? 512 : 1});
  if (tiling.is_one_tile()) {
    return context.Bind(
        [with_operands, multiply = kernels.select(layout, whole)](
            KernelCall& call) { multiply(with_operands(call)); });
  }
  // With no thread to share them, a short product leaves those rows uncut.
  const bool is_better_whole =
      streams_rows && batch.size() == 1 &&
      ProductNanos(whole.rows, whole.depth, whole.columns, context.dtype(0)) <
          ProductTiling::kLongestTaskNanos;
  return context.Bind([=, &kernels](KernelCall& call) {
    const simd::Product<T> first = with_operands(call);
    if (is_better_whole && !call.host().HasOtherThreads()) {
      kernels.select(layout, first)(first);
      return absl::OkStatus();
    }
    return tiling.ForEachTile(call.host(), [&](const ProductTile& tile) {
      simd::Product<T> part = PartOf(first, layout, kernels.panel_width, tile);
      const Batch::Operands matrix = batch.At(tile.matrix);
      part.a += matrix.a * first.rows * first.depth;
      part.b += matrix.b * b_size;
      part.c += tile.matrix * first.rows * first.columns;
      kernels.select(layout, part)(part);
    });
  });
}

absl::Status PrepareMatmul(PrepareContext& context) {
  if (context.result().shape.num_elements() == 0) {
    return context.BindNothing();
  }
  return VisitProductType(context.dtype(0), [&]<typename T>(T) {
    return PrepareMatmulOf<T>(context);
  });
}

double MatmulCost(const RuleContext& context) {
  if (context.result().shape.num_elements() <= 0) return 0;
  const RightOperand right(context);
  const Batch batch(context.shape(0), context.shape(1));
  const int64_t rows = AsMatrices(context.shape(0)).rows * batch.folded();
  return static_cast<double>(batch.size()) *
         ProductNanos(rows, right.depth, right.columns, context.dtype(0));
}

}  // namespace

void AddMatmulOps(OpRegistry& registry) {
  registry.Add({
      .name = "matmul",
      .summary = "The matrix product, by NumPy's rules: leading axes "
                 "broadcast, and a vector is a row of `a` or a column of `b`. "
                 "`transpose_b` swaps the last two axes of `b` first, unless "
                 "it is a vector. Integers wrap around.",
      .operands = {"a", "b"},
      .attributes = {AttributeSpec::Default("transpose_b", int64_t{0})},
      .types = MatmulTypes,
      .shapes = MatmulShapes,
      .prepare = PrepareMatmul,
      .pack = PackMatmul,
      .cost = MatmulCost,
      .batching = Batching::kMatrices,
  });
}

}  // namespace mlrt::internal
