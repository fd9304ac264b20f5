// A tile is some queries of the heads that share their keys and values. It goes
// through the keys a block at a time, with a running softmax, so it holds only
// one block of scores. The blocks stand at fixed places, and nothing depends on
// the rest of the batch.

#include "kernels/attention/kernel.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>

#include "kernels/common/tile_scratch.h"
#include "kernels/common/work_ranges.h"
#include "kernels/elementwise/cast.h"
#include "kernels/simd/gemm.h"
#include "kernels/simd/rows.h"
#include "runtime/base/status.h"

namespace mlrt::internal::attention {
namespace {

using simd::Layout;
using simd::RunningSoftmax;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int64_t kBlockKeys = 128;
constexpr int64_t kMostRows = 32 * simd::kTileRows;
// With fewer, laying the keys out for the product would cost more than it
// saves.
constexpr int64_t kFewestRowsForPanels = 12;
constexpr double kLongestTileNanos = 1e6;
// Masks often use the lowest f32 in place of minus infinity. Beside any score
// above kOrdinary, one below kHiding has no weight.
constexpr float kHiding = -1e30F;
constexpr float kOrdinary = -1e20F;

// What the rows of a query with no proper softmax become.
enum class Zeros : uint8_t { kNever, kIfBlind, kIfNan };

class Attention {
 public:
  Attention(const PrepareContext& context, const Sizes& sizes)
      : sizes_(sizes),
        counts_(context),
        scale_(static_cast<float>(context.Float("scale"))),
        soft_cap_(static_cast<float>(context.Float("soft_cap"))),
        fill_(static_cast<float>(context.Float("fill"))),
        zeros_(static_cast<Zeros>(context.Int("zero_rows"))),
        num_operands_(context.num_operands()) {
    for (int i = 0; i <= kResult; ++i)
      steps_[i] = Steps(context, static_cast<Operand>(i), sizes.heads);
    if (IsHalf(context.dtype(kKeys)))
      widen_ = CastLoop(context.dtype(kKeys), DType::kF32).unary;
    group_ = std::gcd(steps_[kKeys].group, steps_[kValues].group);
    const int64_t group_rows = group_ * sizes.queries;
    layout_ =
        group_rows < kFewestRowsForPanels ? Layout::kDots : Layout::kColumns;
    // Even one sample should have work for several threads.
    constexpr int64_t kEnoughTiles = 8;
    const int64_t fewest_rows = layout_ == Layout::kDots ? 4 : kMostRows / 3;
    const int64_t pieces =
        std::max(CeilDiv(group_rows, kMostRows),
                 std::min(kEnoughTiles * group_ / sizes.heads,
                          group_rows / fewest_rows));
    tile_rows_ = CeilDiv(group_rows, pieces);
    tiles_per_group_ = CeilDiv(group_rows, tile_rows_);
    const double block_nanos =
        Nanos(sizes, static_cast<double>(tile_rows_ * kBlockKeys));
    stretch_keys_ = kBlockKeys *
                    (1 + static_cast<int64_t>(kLongestTileNanos / block_nanos));
  }

  absl::Status operator()(KernelCall& call) const {
    if (!counts_.are_given()) return Run(call);
    MLRT_ASSIGN_OR_RETURN(const Counts::Keys keys, counts_.Read(call));
    Attention counted = *this;
    counted.sizes_.keys = keys.count;
    if (keys.are_all_one) counted.steps_[kKeys].per_time = 0;
    return counted.Run(call);
  }

 private:
  class Tile;

  absl::Status Run(KernelCall& call) const;

  Sizes sizes_;
  Counts counts_;
  float scale_;
  float soft_cap_;
  float fill_;
  Zeros zeros_;
  int num_operands_;
  Steps steps_[kResult + 1];
  UnaryLoop widen_ = nullptr;  // For keys and values of 16 bits.
  int64_t group_;  // This many neighboring heads share their keys and values.
  Layout layout_;  // Of the keys.
  int64_t tile_rows_;
  int64_t tiles_per_group_;
  // Tiles end after this many keys, so that the run can stop, and then go on.
  int64_t stretch_keys_;
};

class Attention::Tile {
 public:
  static int64_t ScratchBytes(const Attention& a) {
    const Sizes& sizes = a.sizes_;
    const int64_t widened =
        a.widen_ == nullptr
            ? 0
            : kBlockKeys * std::max(sizes.key_size, sizes.value_size);
    return a.tile_rows_ * int64_t{sizeof(Row)} + int64_t{kAlignment} +
           (a.tile_rows_ * (kBlockKeys + sizes.key_size + sizes.value_size) +
            widened) *
               int64_t{sizeof(float)};
  }

  // `saved` has a place for each row of each tile, if there are several
  // stretches.
  Tile(const Attention& attention, const KernelCall& call, int64_t index,
       std::byte* scratch, RunningSoftmax* saved)
      : a_(attention),
        call_(call),
        key_size_(a_.sizes_.key_size),
        value_size_(a_.sizes_.value_size),
        rows_(reinterpret_cast<Row*>(scratch)),
        scores_(reinterpret_cast<float*>(scratch +
                                         Aligned(a_.tile_rows_ * sizeof(Row)))),
        queries_(scores_ + a_.tile_rows_ * kBlockKeys),
        sums_(queries_ + a_.tile_rows_ * key_size_),
        widened_(sums_ + a_.tile_rows_ * value_size_),
        saved_(saved == nullptr ? nullptr : saved + index * a_.tile_rows_) {
    const int64_t head = index / a_.tiles_per_group_ * a_.group_;
    sample_ = head / a_.sizes_.heads;
    head_ = head % a_.sizes_.heads;
    first_row_ = index % a_.tiles_per_group_ * a_.tile_rows_;
    num_rows_ =
        std::min(a_.tile_rows_, a_.group_ * a_.sizes_.queries - first_row_);
  }

  void Run(int64_t begin, int64_t end) {
    for (int64_t i = 0; i < num_rows_; ++i) Start(i, /*resumes=*/begin > 0);
    for (int64_t key = begin; key < end; key += kBlockKeys)
      AddBlock(key, std::min(key + kBlockKeys, end));
    for (int64_t i = 0; i < num_rows_; ++i) {
      const float* const sums = sums_ + i * value_size_;
      if (end == a_.sizes_.keys) {
        Finish(rows_[i], sums);
      } else {
        saved_[i] = rows_[i].softmax;
        std::copy_n(sums, value_size_, rows_[i].result);
      }
    }
  }

 private:
  struct Row {
    RunningSoftmax softmax;
    int64_t begin;  // Its span of keys.
    int64_t end;
    const float* bias;
    const bool* visible;
    float* result;
  };

  // The heads of one query are neighbors, as they see the same keys.
  void Start(int64_t i, bool resumes) {
    const int64_t head = head_ + (first_row_ + i) % a_.group_;
    const int64_t query = (first_row_ + i) / a_.group_;
    const auto offset = [&](Operand operand) {
      return a_.steps_[operand].Of(sample_, head, query);
    };
    Row& row = rows_[i] = {
        .softmax = resumes ? saved_[i] : RunningSoftmax{-kInfinity, 0},
        .end = a_.sizes_.keys,
        .result = call_.out<float>() + offset(kResult)};
    // The importers pass neutral scalars to get at the operands after them.
    const auto is_given = [&](Operand operand, auto neutral) {
      return a_.num_operands_ > operand &&
             (!call_.operand(operand).is_scalar() ||
              *call_.in<decltype(neutral)>(operand) != neutral);
    };
    if (is_given(kBias, 0.0F))
      row.bias = call_.in<float>(kBias) + offset(kBias);
    if (is_given(kVisible, true))
      row.visible = call_.in<bool>(kVisible) + offset(kVisible);
    if (a_.num_operands_ > kSpans) {
      const int64_t* const span = call_.in<int64_t>(kSpans) + offset(kSpans);
      row.begin = span[0];
      row.end = span[1];
    }
    row_kernels_.scale(call_.in<float>(kQueries) + offset(kQueries), a_.scale_,
                       key_size_, queries_ + i * key_size_);
    float* const sums = sums_ + i * value_size_;
    resumes ? std::copy_n(row.result, value_size_, sums)
            : std::fill_n(sums, value_size_, 0.0F);
  }

  // Whether the keys can be left out for this row.
  bool Hides(const Row& row, int64_t begin, int64_t end) const {
    if (row.end <= begin || row.begin >= end) return true;
    const float limit = row.softmax.greatest > kOrdinary ? kHiding : -kInfinity;
    const auto count = [&](Operand mask) {
      return a_.steps_[mask].per_element == 0 ? 1 : end - begin;
    };
    if (row.visible != nullptr && a_.fill_ <= limit &&
        std::memchr(row.visible + begin * a_.steps_[kVisible].per_element, 1,
                    count(kVisible)) == nullptr)
      return true;
    return row.bias != nullptr &&
           row_kernels_.are_at_most(
               row.bias + begin * a_.steps_[kBias].per_element, count(kBias),
               limit);
  }

  // Points the product at some keys or values.
  void Read(Operand operand, int64_t key, int64_t count, int64_t size,
            simd::Product<float>& product) const {
    const Steps& steps = a_.steps_[operand];
    const int64_t offset = steps.Of(sample_, head_, key);
    if (a_.widen_ == nullptr) {
      product.b = call_.in<float>(operand) + offset;
      product.b_stride =
          steps.per_time != 0 || count > 1 ? steps.per_time : size;
      return;
    }
    const int64_t run = steps.per_time == size ? count : 1;
    for (int64_t i = 0; i < count; i += run) {
      a_.widen_(call_.in<uint16_t>(operand) + offset + i * steps.per_time,
                widened_ + i * size, run * size);
    }
    product.b = widened_;
    product.b_stride = size;
  }

  // Between two tokens, the weights push a cache out to memory. With a few
  // rows, too few of the products' own loads are in flight to hide that.
  void Fetch(Operand operand, int64_t key, int64_t count, int64_t size) const {
    const Steps& steps = a_.steps_[operand];
    const float* row = call_.in<float>(operand) + steps.Of(sample_, head_, key);
    for (int64_t i = 0; i < count; ++i, row += steps.per_time) {
      for (int64_t j = 0; j < size; j += kAlignment / sizeof(float))
        __builtin_prefetch(row + j);
    }
  }

  void AddBlock(int64_t begin, int64_t end) {
    int64_t first = 0;
    int64_t last = num_rows_;
    while (first < last && Hides(rows_[first], begin, end)) ++first;
    while (first < last && Hides(rows_[last - 1], begin, end)) --last;
    // What lies before or after all spans, as a cache's spare room does, is not
    // read.
    int64_t lowest = end;
    int64_t highest = begin;
    for (const Row* row = rows_ + first; row < rows_ + last; ++row) {
      const int64_t from = std::max(row->begin, begin);
      const int64_t until = std::min(row->end, end);
      if (from >= until) continue;
      lowest = std::min(lowest, from);
      highest = std::max(highest, until);
    }
    const int64_t count = highest - lowest;
    if (count <= 0) return;

    // One row leaves room for its own loads, as does a copy that comes first.
    if (a_.layout_ == Layout::kDots && a_.widen_ == nullptr &&
        last - first > 1) {
      Fetch(kKeys, lowest, count, key_size_);
      Fetch(kValues, lowest, count, value_size_);
    }
    simd::Product<float> product = {.a = queries_ + first * key_size_,
                                    .c = scores_,
                                    .rows = last - first,
                                    .depth = key_size_,
                                    .columns = count,
                                    .a_stride = key_size_,
                                    .panel_stride = gemm_.panel_width,
                                    .c_stride = kBlockKeys};
    Read(kKeys, lowest, count, key_size_, product);
    gemm_.select(a_.layout_, product)(product);
    for (int64_t i = first; i < last; ++i)
      Weigh(i, scores_ + (i - first) * kBlockKeys, lowest, highest);
    float* const sums = sums_ + first * value_size_;
    product = {.a = scores_,
               .c = sums,
               .start = sums,
               .rows = last - first,
               .depth = count,
               .columns = value_size_,
               .a_stride = kBlockKeys,
               .panel_stride = gemm_.panel_width,
               .c_stride = value_size_,
               .start_stride = value_size_};
    Read(kValues, lowest, count, value_size_, product);
    gemm_.select(Layout::kRows, product)(product);
  }

  void Weigh(int64_t i, float* scores, int64_t begin, int64_t end) {
    Row& row = rows_[i];
    const int64_t first = std::clamp(row.begin, begin, end);
    const int64_t visible_step = a_.steps_[kVisible].per_element;
    const int64_t bias_step = a_.steps_[kBias].per_element;
    row_kernels_.weigh(
        {.scores = scores,
         .count = end - begin,
         .begin = first - begin,
         .end = std::clamp(row.end, first, end) - begin,
         .soft_cap = a_.soft_cap_,
         .visible = row.visible == nullptr ? nullptr
                                           : row.visible + begin * visible_step,
         .visible_step = visible_step,
         .fill = a_.fill_,
         .bias = row.bias == nullptr ? nullptr : row.bias + begin * bias_step,
         .bias_step = bias_step},
        row.softmax, sums_ + i * value_size_, value_size_);
  }

  void Finish(const Row& row, const float* sums) const {
    const float total = row.softmax.sum;
    // A product with no terms is 0, whatever the weights would be.
    if (a_.sizes_.keys == 0 || (total == 0 && a_.zeros_ != Zeros::kNever) ||
        (std::isnan(total) && a_.zeros_ == Zeros::kIfNan)) {
      std::fill_n(row.result, value_size_, 0.0F);
    } else {
      row_kernels_.scale(sums, 1 / total, value_size_, row.result);
    }
  }

  const simd::GemmKernels<float>& gemm_ = simd::GetGemmKernels<float>();
  const simd::RowKernels& row_kernels_ = simd::GetRowKernels();
  const Attention& a_;
  const KernelCall& call_;
  const int64_t key_size_;
  const int64_t value_size_;
  Row* const rows_;
  float* const scores_;
  float* const queries_;  // Scaled.
  float* const sums_;     // Of the values, by their weights.
  float* const widened_;
  RunningSoftmax* const saved_;
  int64_t sample_;
  int64_t head_;  // The first of the group.
  int64_t first_row_;
  int64_t num_rows_;
};

absl::Status Attention::Run(KernelCall& call) const {
  const int64_t tiles =
      sizes_.batch * (sizes_.heads / group_) * tiles_per_group_;
  Value saved;
  if (sizes_.keys > stretch_keys_) {
    MLRT_ASSIGN_OR_RETURN(
        saved, call.Scratch(tiles * tile_rows_ * sizeof(RunningSoftmax)));
  }
  for (int64_t begin = 0; begin == 0 || begin < sizes_.keys;
       begin += stretch_keys_) {
    if (begin > 0) MLRT_RETURN_IF_ERROR(call.host().CheckForStop());
    const int64_t end = std::min(begin + stretch_keys_, sizes_.keys);
    const WorkRanges ranges(
        tiles,
        Nanos(sizes_, static_cast<double>(tile_rows_ * (end - begin + 1))));
    TileScratch scratch(call);
    MLRT_RETURN_IF_ERROR(scratch.Join(
        ranges.ForEach(call.host(), [&](int64_t first, int64_t last) {
          scratch.With(Tile::ScratchBytes(*this), [&](std::byte* bytes) {
            for (int64_t i = first; i < last; ++i) {
              Tile(*this, call, i, bytes,
                   saved.is_none() ? nullptr
                                   : saved.mutable_data<RunningSoftmax>())
                  .Run(begin, end);
            }
          });
        })));
  }
  return absl::OkStatus();
}

}  // namespace

double Nanos(const Sizes& sizes, double pairs) {
  constexpr double kNanosPerWeight = 0.5;
  // With few queries, the time goes into reading the keys and values.
  const double nanos_per_term = sizes.queries < 3 ? 0.06 : 0.02;
  return pairs * (kNanosPerWeight +
                  nanos_per_term *
                      static_cast<double>(sizes.key_size + sizes.value_size));
}

absl::Status BindKernel(PrepareContext& context, const Sizes& sizes) {
  return context.Bind(Attention(context, sizes));
}

}  // namespace mlrt::internal::attention
