// The matrix product.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/matmul/gemm.h"
#include "kernels/matmul/matrices.h"
#include "kernels/matmul/native_matmul.h"
#include "kernels/matmul/shared_pass.h"
#include "kernels/simd/widening_gemm.h"
#include "runtime/base/status.h"
#include "runtime/op/kernel.h"
#include "runtime/op/native/context.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

using simd::Layout;

// This decides the order of summation, so it may not depend on `a`.
Layout LayoutOf(const RightOperand& right) {
  constexpr int64_t kShortestDot = 16;
  if (right.columns == 1 ||
      (right.is_transposed && right.depth >= kShortestDot))
    return Layout::kDots;
  return right.is_transposed ? Layout::kColumns : Layout::kRows;
}

// The same goes for this.
Summation SummationOf(const RuleContext& context) {
  const RightOperand right(context);
  if (LayoutOf(right) == Layout::kDots) return Summation::kInLanes;
  const DType dtype = context.dtype(0);
  return IsFloat(dtype) && right.depth <= simd::kDeepestInRuns &&
                 right.columns <= PanelWidth(dtype)
             ? Summation::kInRuns
             : Summation::kOneChain;
}

absl::Status MatmulTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.Expect(
      context.type(0).is_tensor() && SizeOf(context.dtype(0)) >= 4, 0,
      "a tensor of f32, f64, or 32- or 64-bit integers"));
  const bool widens =
      context.dtype(0) == DType::kF32 && IsHalf(context.dtype(1));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(1, context.dtype(widens ? 1 : 0)));
  context.result() = Type::TensorOf(context.dtype(0));
  return absl::OkStatus();
}

PanelForm FormOf(const RuleContext& context) {
  const DType b = context.dtype(1);
  return {RightOperand(context).axes(),
          PanelWidth(IsHalf(b) ? DType::kF32 : b)};
}

absl::StatusOr<std::shared_ptr<const PackedConstant>> PackMatmul(
    const RuleContext& context, int /*operand*/) {
  const Value& b = *context.constant(1);
  if (b.is_scalar() || b.num_elements() == 0 ||
      (!IsHalf(b.dtype()) && LayoutOf(RightOperand(context)) == Layout::kDots))
    return nullptr;
  return PackedWeights::Shared(b, FormOf(context));
}

template <typename T>
absl::Status PrepareMatmulOf(PrepareContext& context) {
  const simd::GemmKernels<T>& kernels = GemmKernelsFor<T>();
  const RightOperand right(context);
  const Batch batch(context.shape(0), context.shape(1));
  const auto select = SummationOf(context) == Summation::kInRuns
                          ? kernels.select_in_runs
                          : kernels.select;
  Layout layout = LayoutOf(right);
  // Its `b` stays null unless the operand is packed.
  simd::Product<T> whole = {
      .rows = batch.rows(),
      .depth = right.depth,
      .columns = right.columns,
      .a_stride = right.depth,
      .b_stride = layout == Layout::kRows ? right.columns : right.depth,
      .panel_stride = kernels.panel_width,
      .c_stride = right.columns,
  };
  int64_t b_size = right.depth * right.columns;
  const auto* const packed = context.packed<PackedWeights>(1);
  if (packed != nullptr) {
    layout = Layout::kPanels;
    whole.b = reinterpret_cast<const T*>(packed->PanelAt(0, 0));
    whole.b_stride = kernels.panel_width;
    whole.panel_stride = right.depth * kernels.panel_width;
    b_size = reinterpret_cast<const T*>(packed->PanelAt(1, 0)) - whole.b;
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
  const DType dtype = context.dtype(0);
  const double nanos =
      ProductNanos(whole.rows, whole.depth, whole.columns, dtype);
  const SharedPass pass(
      packed, batch.size(),
      {whole.rows, whole.depth, whole.columns, kernels.panel_width, nanos},
      dtype, /*ample_columns=*/streams_rows ? 512 : 1);
  if (pass.is_one_tile() && !context.has_epilogue()) {
    return context.Bind(
        [with_operands, multiply = select(layout, whole)](KernelCall& call) {
          multiply(with_operands(call));
        });
  }
  // With no thread to share them, a short product leaves those rows uncut.
  const bool is_better_whole = streams_rows && batch.size() == 1 &&
                               nanos < ProductTiling::kLongestTaskNanos &&
                               !context.has_epilogue();
  const auto multiply_tile = [=, panel_width = kernels.panel_width](
                                 const T* a, const T* b,
                                 const ProductTile& tile,
                                 const ProductTiling::Memory& memory) {
    const Batch::Operands matrix = batch.At(tile.matrix);
    simd::Product<T> part = whole;
    part.a = a + matrix.a * whole.rows * whole.depth;
    part.b = b + matrix.b * b_size;
    part = PartOf(part, layout, panel_width, tile);
    part.c = static_cast<T*>(memory.c);
    part.c_stride = memory.c_stride;
    select(layout, part)(part);
  };
  return context.Bind([=](KernelCall& call) {
    if (is_better_whole && call.host().NumThreads() == 1) {
      select(layout, whole)(with_operands(call));
      return absl::OkStatus();
    }
    return pass.Compute(
        call, {call.in<std::byte>(0), whole.depth * int64_t{sizeof(T)}},
        [&multiply_tile, b = with_operands(call).b](
            const std::byte* rows, const ProductTile& tile,
            const ProductTiling::Memory& memory) {
          multiply_tile(reinterpret_cast<const T*>(rows), b, tile, memory);
        });
  });
}

absl::Status PrepareWidening(PrepareContext& context) {
  const RightOperand right(context);
  const Batch batch(context.shape(0), context.shape(1));
  const WeightsOperand weights(context, 1, FormOf(context));
  const SharedPass pass(
      weights.packed(), batch.size(),
      {batch.rows(), right.depth, right.columns, PanelWidth(DType::kF32),
       ProductNanos(batch.rows(), right.depth, right.columns, DType::kF32)},
      DType::kF32);
  return context.Bind([=, row_bytes = right.depth * int64_t{sizeof(float)}](
                          KernelCall& call) -> absl::Status {
    PackedWeights spare;
    MLRT_ASSIGN_OR_RETURN(const PackedWeights* b, weights.Get(call, spare));
    return pass.Compute(
        call, {call.in<std::byte>(0), row_bytes},
        [&](const std::byte* rows, const ProductTile& tile,
            const ProductTiling::Memory& memory) {
          const Batch::Operands matrix = batch.At(tile.matrix);
          simd::MultiplyWidening(
              b->AsNarrow(matrix.b),
              {.a = rows +
                    (matrix.a * batch.rows() + tile.first_row) * row_bytes,
               .a_stride = row_bytes,
               .rows = tile.rows,
               .first_column = tile.first_column,
               .columns = tile.columns,
               .c = static_cast<float*>(memory.c),
               .c_stride = memory.c_stride});
        });
  });
}

absl::Status PrepareMatmul(PrepareContext& context) {
  if (context.result().shape.num_elements() == 0) return context.BindNothing();
  if (IsHalf(context.dtype(1))) return PrepareWidening(context);
  return VisitProductType(context.dtype(0), [&]<typename T>(T) {
    return PrepareMatmulOf<T>(context);
  });
}

double MatmulCost(const RuleContext& context) {
  if (context.result().shape.num_elements() <= 0) return 0;
  const RightOperand right(context);
  const Batch batch(context.shape(0), context.shape(1));
  return static_cast<double>(batch.size()) *
         ProductNanos(batch.rows(), right.depth, right.columns,
                      context.dtype(0));
}

void NativeMatmul(NativeContext& context) {
  AddSmallProduct(context, SummationOf(context));
}

}  // namespace

void AddMatmulOps(OpRegistry& registry) {
  registry.Add({
      .name = "matmul",
      .summary = "The matrix product, by NumPy's rules: leading axes "
                 "broadcast, and a vector is a row of `a` or a column of `b`. "
                 "`transpose_b` swaps the last two axes of `b` first, unless "
                 "it is a vector. Integers wrap around. If `a` is f32, `b` may "
                 "be f16 or bf16.",
      .operands = {"a", "b"},
      .attributes = {AttributeSpec::Default("transpose_b", int64_t{0})},
      .types = MatmulTypes,
      .shapes = MatmulShapes,
      .prepare = PrepareMatmul,
      .pack = PackMatmul,
      .takes_epilogue = HasMatrixResult,
      .cost = MatmulCost,
      .operations = MatmulOperations,
      .native = NativeMatmul,
      .batching = Batching::kMatrices,
  });
}

}  // namespace mlrt::internal
