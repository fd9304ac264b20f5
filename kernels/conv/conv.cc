// Convolution, as a matrix product for each group. A row of the product is one
// window of one sample, and its columns are the channels of the result. With
// the channels of `x` last, such a row is a few long copies.

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "kernels/common/copy.h"
#include "kernels/conv/conv_operands.h"
#include "kernels/conv/window.h"
#include "kernels/matmul/gemm.h"
#include "runtime/base/status.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

using simd::Layout;

// A strip of windows stays in the L2 cache between its copy and its product.
constexpr int64_t kStripBytes = 192 << 10;

// The products that weights of one shape call for.
struct Filters {
  Filters(const Shape& weights, int64_t conv_groups, DType dtype)
      : groups(conv_groups),
        taps(weights.Product(2, weights.rank())),
        inputs(weights[1]),
        outputs(weights[0] / groups) {
    if (groups > 1 && inputs == 1 && outputs == 1) {
      layout = Layout::kDepthwise;
      panel_width = inputs = outputs = std::exchange(groups, 1);
    } else if (outputs > 1) {
      layout = Layout::kPanels;
      panel_width = VisitConvType(
          dtype, []<typename T>(T) { return GemmKernelsFor<T>().panel_width; });
    }
  }

  // The terms that each tap adds to an element of the result.
  int64_t depth_per_tap() const {
    return layout == Layout::kDepthwise ? 1 : inputs;
  }
  WeightAxes axes() const {
    const int64_t filter_size = depth_per_tap() * taps;
    return {.matrices = {groups, outputs * filter_size},
            .outer_depth = {taps, 1},
            .inner_depth = {depth_per_tap(), taps},
            .columns = {outputs, filter_size}};
  }

  int64_t groups;  // A depthwise convolution is one product.
  int64_t taps;
  int64_t inputs;  // Channels, in each group.
  int64_t outputs;
  Layout layout = Layout::kDots;
  int64_t panel_width = 1;
};

// Drops the taps at either end that read padding in every window, which on a
// short sequence are most of them. Returns how many it dropped at the front.
int64_t DropIdleTaps(Window& window) {
  for (WindowAxis& axis : window.axes) {
    // Only along the outermost axis are the taps that remain next to each
    // other.
    if (axis.size == 1) continue;
    const int64_t taps_per_step = window.taps() / axis.size;
    const int64_t first = axis.TapsInside(axis.windows - 1).begin;
    axis.size = axis.TapsInside(0).end - first;
    axis.pad_begin -= first * axis.dilation;
    return first * taps_per_step;
  }
  return 0;
}

// Where the operands decide the groups, the weights are packed for one.
int64_t PackedGroups(const RuleContext& context) {
  return std::max<int64_t>(context.Int("groups"), 1);
}

// The kernel, for a result that is not empty.
template <typename T>
class Convolution {
 public:
  Convolution(const PrepareContext& context, const Window& window,
              int64_t groups)
      : kernels_(GemmKernelsFor<T>()),
        packed_(groups == PackedGroups(context)
                    ? context.packed<PackedWeights>()
                    : nullptr),
        has_bias_(context.num_operands() > 2),
        filters_(context.shape(1), groups, context.dtype(0)),
        window_(window),
        first_tap_(DropIdleTaps(window_)),
        row_size_(window_.taps() * filters_.inputs),
        tiling_({.dtype = context.dtype(0),
                 .matrices = filters_.groups,
                 .rows = context.shape(0)[0] * window_.windows(),
                 // Copying makes a depthwise tap cost as much as many terms.
                 .depth = filters_.layout == Layout::kDepthwise
                              ? 16 * window_.taps()
                              : row_size_,
                 .columns = filters_.outputs,
                 .panel_width = filters_.panel_width,
                 .most_rows = std::clamp<int64_t>(
                     kStripBytes / sizeof(T) / (row_size_ + 1), simd::kTileRows,
                     ProductTiling::kMostRows),
                 // Tiles of the same rows each copy those windows.
                 .ample_rows = 3 * simd::kTileRows}) {}

  absl::Status operator()(KernelCall& call) const {
    PackedWeights packed_now;
    if (packed_ == nullptr) {
      MLRT_ASSIGN_OR_RETURN(
          packed_now, PackedWeights::From(call.operand(1), filters_.axes(),
                                          filters_.panel_width, call.budget()));
    }
    const Value& panels = (packed_ != nullptr ? *packed_ : packed_now).panels;
    MLRT_ASSIGN_OR_RETURN(
        const Value x, ChannelsLast(call, filters_.inputs, window_.elements()));
    std::atomic_flag has_failed;
    absl::Status error;
    MLRT_RETURN_IF_ERROR(
        tiling_.ForEachTile(call.host(), [&](const ProductTile& tile) {
          auto scratch =
              call.Scratch(tile.rows * (row_size_ + tile.columns) * sizeof(T));
          if (scratch.ok()) {
            RunTile(call, x.data<T>(), panels, tile,
                    scratch->template mutable_data<T>());
          } else if (!has_failed.test_and_set()) {
            error = scratch.status();
          }
        }));
    return error;
  }

 private:
  void RunTile(const KernelCall& call, const T* x, const Value& panels,
               const ProductTile& tile, T* scratch) const {
    const int64_t width = filters_.panel_width;
    const int64_t panel_size = panels.shape().Product(2, 4);
    const int64_t panel =
        tile.matrix * panels.shape()[1] + tile.first_column / width;
    const int64_t channel = tile.matrix * filters_.outputs + tile.first_column;
    const int64_t channels = filters_.groups * filters_.outputs;
    const int64_t windows = window_.windows();
    T* const result = call.out<T>() + channel * windows;
    // With one window to a sample, the product has the layout of the result.
    const bool is_direct = windows == 1;
    const simd::Product<T> product = {
        .a = scratch,
        .b = panels.data<T>() + panel * panel_size +
             first_tap_ * filters_.depth_per_tap() * width,
        .c = is_direct ? result + tile.first_row * channels
                       : scratch + tile.rows * row_size_,
        .start = has_bias_ ? call.in<T>(2) + channel : nullptr,
        .rows = tile.rows,
        .depth = window_.taps() * filters_.depth_per_tap(),
        .columns = tile.columns,
        .a_stride = row_size_,
        .b_stride = width,
        .panel_stride = panel_size,
        .c_stride = is_direct ? channels : tile.columns,
    };
    if (row_size_ > 0) CopyWindows(x, tile, scratch);
    kernels_.select(filters_.layout, product)(product);
    if (is_direct) return;

    for (int64_t row = 0; row < tile.rows;) {
      const int64_t sample = (tile.first_row + row) / windows;
      const int64_t first = (tile.first_row + row) % windows;
      const int64_t count = std::min(windows - first, tile.rows - row);
      kernels_.transpose(product.c + row * tile.columns, tile.columns, count,
                         tile.columns,
                         result + sample * channels * windows + first, windows);
      row += count;
    }
  }

  void CopyWindows(const T* x, const ProductTile& tile, T* row) const {
    const int64_t inputs = filters_.inputs;
    const int64_t step = window_.step();
    const int64_t group_size = window_.elements() * inputs;
    const int64_t sample = tile.first_row / window_.windows();
    const T* group = x + (sample * filters_.groups + tile.matrix) * group_size;
    Window::Place place = window_.PlaceOf(tile.first_row % window_.windows());
    for (int64_t i = 0; i < tile.rows; ++i, row += row_size_) {
      if (window_.TouchesPadding(place)) std::fill_n(row, row_size_, T{0});
      window_.ForEachRun(
          place, [&](int64_t tap, int64_t element, int64_t count) {
            const int64_t taps_per_copy = step == 1 ? count : 1;
            for (int64_t t = 0; t < count; t += taps_per_copy) {
              CopyRun(reinterpret_cast<std::byte*>(row + (tap + t) * inputs),
                      reinterpret_cast<const std::byte*>(
                          group + (element + t * step) * inputs),
                      taps_per_copy * inputs * sizeof(T));
            }
          });
      if (window_.Advance(place)) group += filters_.groups * group_size;
    }
  }

  const simd::GemmKernels<T>& kernels_;
  const PackedWeights* packed_;
  bool has_bias_;
  Filters filters_;
  Window window_;  // Without its idle taps.
  int64_t first_tap_;
  int64_t row_size_;
  ProductTiling tiling_;
};

absl::Status ConvShapes(RuleContext& context) {
  MLRT_ASSIGN_OR_RETURN(const auto operands, ConvOperands::From(context));
  if (!operands.x.has_rank()) return absl::OkStatus();
  MLRT_ASSIGN_OR_RETURN(
      const int64_t channels,
      MatchChannels(context, operands.grouped_channels(), operands.weights[0]));
  MLRT_ASSIGN_OR_RETURN(const Window window,
                        SlidingWindow(context, operands.window()));
  context.result().shape =
      window.ShapeOf(operands.x[0], channels, &WindowAxis::windows);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const PackedConstant>> PackConv(
    const RuleContext& context) {
  const Value& weights = *context.constant(1);
  const int64_t groups = PackedGroups(context);
  if (weights.shape().rank() < 3 || weights.num_elements() == 0 ||
      weights.shape()[0] % groups != 0) {
    return nullptr;
  }
  const Filters filters(weights.shape(), groups, weights.dtype());
  return PackedWeights::Shared(weights, filters.axes(), filters.panel_width);
}

absl::Status PrepareConv(PrepareContext& context) {
  if (context.result().shape.num_elements() == 0) {
    return context.BindNothing();
  }
  MLRT_ASSIGN_OR_RETURN(
      const Window window,
      SlidingWindow(context, context.shape(1).dims().subspan(2)));
  MLRT_ASSIGN_OR_RETURN(const auto operands, ConvOperands::From(context));
  return VisitConvType(context.dtype(0), [&]<typename T>(T) {
    return context.Bind(Convolution<T>(context, window, operands.groups));
  });
}

}  // namespace

void AddConvOps(OpRegistry& registry) {
  registry.Add({
      .name = "conv",
      .summary = "Slides weights[M, C / groups, ...] over the 1 to 3 spatial "
                 "axes of x[N, C, ...], and adds bias[M]. `pads` lists all "
                 "beginnings and then all ends; a `padding` of same_upper or "
                 "same_lower gives one window for each stride instead. With "
                 "explicit_or_empty, an axis that is less than two strides too "
                 "short gives no windows, and not an error. If `groups` is 0, "
                 "the shapes decide it.",
      .operands = {"x", "weights", "bias"},
      .optional_operands = 1,
      .attributes =
          WindowAttributes({AttributeSpec::Default("groups", int64_t{1})}),
      .types = ConvTypes,
      .shapes = ConvShapes,
      .prepare = PrepareConv,
      .pack = PackConv,
      .cost =
          [](const RuleContext& context) {
            return ConvNanos(context, context.result().shape);
          },
      .batching = Batching::kSamples,
  });
}

}  // namespace mlrt::internal
