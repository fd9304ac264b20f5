// Transposed convolution. A matrix product gives what each element of `x` adds
// to its window, and those windows are then added up in order.

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "kernels/common/work_ranges.h"
#include "kernels/conv/conv_operands.h"
#include "kernels/conv/window.h"
#include "kernels/matmul/gemm.h"
#include "runtime/base/status.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

using simd::Layout;

// The kernel, for a result that is not empty.
template <typename T>
class TransposedConvolution {
 public:
  TransposedConvolution(const PrepareContext& context, const Window& window)
      : kernels_(GemmKernelsFor<T>()),
        window_(window),
        has_bias_(context.num_operands() > 2),
        samples_(context.shape(0)[0]),
        groups_(context.Int("groups")),
        inputs_(context.shape(1)[0] / groups_),
        outputs_(context.shape(1)[1]),
        columns_(outputs_ * window.taps()) {}

  absl::Status operator()(KernelCall& call) const {
    // An element of the result sums a term for each window that covers it.
    const int64_t terms = std::min(window_.taps(), window_.windows());
    if (!std::is_same_v<T, float> || terms <= simd::kLongestChain) {
      return SumInto(call, call.out<T>());
    }
    const int64_t size = call.result().num_elements();
    MLRT_ASSIGN_OR_RETURN(Value totals, call.Scratch(size * sizeof(double)));
    MLRT_RETURN_IF_ERROR(SumInto(call, totals.mutable_data<double>()));
    std::copy_n(totals.data<double>(), size, call.out<T>());
    return absl::OkStatus();
  }

 private:
  template <typename Total>
  absl::Status SumInto(KernelCall& call, Total* result) const {
    const int64_t elements = window_.elements();
    const int64_t channels = groups_ * outputs_;
    for (int64_t plane = 0; plane < samples_ * channels; ++plane) {
      std::fill_n(result + plane * elements, elements,
                  has_bias_ ? call.in<T>(2)[plane % channels] : T{0});
    }
    if (call.operand(0).num_elements() == 0) return absl::OkStatus();

    constexpr int64_t kStripElements = 64 << 10;
    const int64_t windows = window_.windows();
    const int64_t strip_rows = std::min(
        windows,
        simd::kTileRows * CeilDiv(kStripElements / simd::kTileRows, columns_));
    MLRT_ASSIGN_OR_RETURN(Value strip,
                          call.Scratch(strip_rows * columns_ * sizeof(T)));
    MLRT_ASSIGN_OR_RETURN(const Value x, ChannelsLast(call, inputs_, windows));
    for (int64_t group = 0; group < samples_ * groups_; ++group) {
      for (int64_t first = 0; first < windows; first += strip_rows) {
        const simd::Product<T> product = {
            .a = x.data<T>() + (group * windows + first) * inputs_,
            .b = call.in<T>(1) + group % groups_ * inputs_ * columns_,
            .c = strip.mutable_data<T>(),
            .rows = std::min(strip_rows, windows - first),
            .depth = inputs_,
            .columns = columns_,
            .a_stride = inputs_,
            .b_stride = columns_,
            .panel_stride = kernels_.panel_width,
            .c_stride = columns_,
        };
        MLRT_RETURN_IF_ERROR(Multiply(call.host(), product));
        AddWindows(product, first, result + group * outputs_ * elements);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Multiply(KernelHost& host,
                        const simd::Product<T>& product) const {
    MLRT_RETURN_IF_ERROR(host.CheckForStop());
    const ProductTiling tiling({.dtype = DTypeOf<T>(),
                                .rows = product.rows,
                                .depth = product.depth,
                                .columns = product.columns,
                                .panel_width = kernels_.panel_width});
    return tiling.ForEachTile(host, [&](const ProductTile& tile) {
      const simd::Product<T> part =
          PartOf(product, Layout::kRows, kernels_.panel_width, tile);
      kernels_.select(Layout::kRows, part)(part);
    });
  }

  // Adds the product's rows, which start at window `first`, to a group's
  // planes.
  template <typename Total>
  void AddWindows(const simd::Product<T>& product, int64_t first,
                  Total* planes) const {
    const int64_t elements = window_.elements();
    const int64_t taps = window_.taps();
    const int64_t step = window_.step();
    // A few planes at a time share the geometry and still fit the cache.
    constexpr int64_t kPlanes = 8;
    for (int64_t begin = 0; begin < outputs_; begin += kPlanes) {
      const int64_t end = std::min(begin + kPlanes, outputs_);
      Window::Place place = window_.PlaceOf(first);
      for (int64_t i = 0; i < product.rows; ++i, window_.Advance(place)) {
        const T* const row = product.c + i * columns_;
        window_.ForEachRun(
            place, [&](int64_t tap, int64_t element, int64_t count) {
              for (int64_t plane = begin; plane < end; ++plane) {
                const T* const from = row + plane * taps + tap;
                Total* const to = planes + plane * elements + element;
                for (int64_t t = 0; t < count; ++t) to[t * step] += from[t];
              }
            });
      }
    }
  }

  const simd::GemmKernels<T>& kernels_;
  Window window_;
  bool has_bias_;
  int64_t samples_;
  int64_t groups_;
  int64_t inputs_;  // Channels, in each group.
  int64_t outputs_;
  int64_t columns_;
};

absl::Status ConvTransposeShapes(RuleContext& context) {
  MLRT_ASSIGN_OR_RETURN(const auto operands, ConvOperands::From(context));
  if (!operands.x.has_rank()) return absl::OkStatus();
  MLRT_ASSIGN_OR_RETURN(
      const int64_t channels,
      MatchChannels(context, operands.weights[0], operands.grouped_channels()));
  MLRT_ASSIGN_OR_RETURN(const Window window,
                        TransposedWindow(context, operands.window()));
  context.result().shape =
      window.ShapeOf(operands.x[0], channels, &WindowAxis::elements);
  return absl::OkStatus();
}

absl::Status PrepareConvTranspose(PrepareContext& context) {
  if (context.result().shape.num_elements() == 0) {
    return context.BindNothing();
  }
  MLRT_ASSIGN_OR_RETURN(
      const Window window,
      TransposedWindow(context, context.shape(1).dims().subspan(2)));
  return VisitConvType(context.dtype(0), [&]<typename T>(T) {
    return context.Bind(TransposedConvolution<T>(context, window));
  });
}

}  // namespace

void AddConvTransposeOps(OpRegistry& registry) {
  registry.Add({
      .name = "conv_transpose",
      .summary = "The transpose of `conv`: each element of x[N, C, ...] adds a "
                 "window of weights[C, M / groups, ...] to the result. "
                 "`output_padding` lengthens the spatial axes at their ends; "
                 "`output_shape` sets their lengths, in place of `pads`.",
      .operands = {"x", "weights", "bias"},
      .optional_operands = 1,
      .attributes = WindowAttributes({
          AttributeSpec::Default("groups", int64_t{1}),
          AttributeSpec::Default("output_padding", std::vector<int64_t>()),
          AttributeSpec::Default("output_shape", std::vector<int64_t>()),
      }),
      .types = ConvTypes,
      .shapes = ConvTransposeShapes,
      .prepare = PrepareConvTranspose,
      .cost =
          [](const RuleContext& context) {
            return ConvNanos(context, context.shape(0));
          },
      .batching = Batching::kSamples,
  });
}

}  // namespace mlrt::internal
