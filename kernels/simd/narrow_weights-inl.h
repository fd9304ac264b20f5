// What the products with narrow weights share.

// Highway includes this once for each target.
#if defined(MLRT_KERNELS_SIMD_NARROW_WEIGHTS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef MLRT_KERNELS_SIMD_NARROW_WEIGHTS_INL_H_
#undef MLRT_KERNELS_SIMD_NARROW_WEIGHTS_INL_H_
#else
#define MLRT_KERNELS_SIMD_NARROW_WEIGHTS_INL_H_
#endif

#include <cstddef>
#include <cstdint>

#include "hwy/highway.h"
#include "kernels/simd/gemm_blocks-inl.h"
#include "kernels/simd/narrow_weights.h"

HWY_BEFORE_NAMESPACE();
namespace mlrt::internal::simd::HWY_NAMESPACE::narrow {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::ScalableTag<int32_t>;
using Words = hn::ScalableTag<uint32_t>;
using FloatVector = hn::Vec<Floats>;
using IntVector = hn::Vec<Ints>;
using WordVector = hn::Vec<Words>;

constexpr int64_t kLanes = gemm::kLanes<float>;
constexpr int64_t kWidth = gemm::kWidth<float>;
constexpr int64_t kWordRowBytes = kWidth * 4;

// The processor's own prefetcher stops at the edge of each page.
HWY_INLINE void FetchAhead(const std::byte* row) {
  constexpr int64_t kDistance = 2048;
  for (int64_t line = 0; line < kWordRowBytes; line += 64)
    __builtin_prefetch(row + kDistance + line);
}

template <typename V>
HWY_INLINE FloatVector FromHalves(V halves) {
  const Floats d;
  const FloatVector x = hn::PromoteTo(d, halves);
  constexpr bool kIsNative =
      HWY_ARCH_X86 ? HWY_TARGET <= HWY_AVX2 : HWY_ARCH_ARM_A64;
  if constexpr (kIsNative || hwy::IsSame<hn::TFromV<V>, hwy::bfloat16_t>()) {
    return x;
  } else {
    // Highway's stand-in takes the exponent of infinities and NaN for 2^16.
    return hn::Or(x, hn::IfThenElseZero(hn::Ge(hn::Abs(x), hn::Set(d, 0x1p16F)),
                                        hn::Inf(d)));
  }
}

// Vector `v` of the panels that start at `row`.
HWY_INLINE WordVector LoadWords(const std::byte* row, int64_t panel_bytes,
                                int v) {
  return hn::LoadU(
      Words(), reinterpret_cast<const uint32_t*>(row + v / 2 * panel_bytes) +
                   v % 2 * kLanes);
}

// Those of one block, in the panels from `panel` on.
template <int kVectors>
HWY_INLINE void LoadBlockNumbers(const BlockNumbers& numbers, int64_t blocks,
                                 int64_t panel, int64_t block, float otherwise,
                                 FloatVector (&to)[kVectors]) {
  const Floats d;
  const auto load = [&]<typename T>(
                        T, auto widen) HWY_ATTR __attribute__((always_inline)) {
    const T* const from =
        static_cast<const T*>(numbers.data) + (panel * blocks + block) * kWidth;
    MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) {
      // As for the weights, though these come more slowly.
      constexpr int64_t kBlocksAhead = 8;
      __builtin_prefetch(from + (v / 2 * blocks + kBlocksAhead) * kWidth +
                         v % 2 * kLanes);
      to[v] = widen(hn::LoadU(hn::Rebind<T, Floats>(),
                              from + v / 2 * blocks * kWidth + v % 2 * kLanes));
    }
  };
  const auto from_bytes = [d](auto bytes) HWY_ATTR {
    return hn::ConvertTo(d, hn::PromoteTo(Ints(), bytes));
  };
  using Type = BlockNumbers::Type;
  if (numbers.type == Type::kNone) {
    MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) to[v] =
        hn::Set(d, otherwise);
  } else if (numbers.type == Type::kF32) {
    load(float{}, [](FloatVector floats) HWY_ATTR { return floats; });
  } else if (numbers.type == Type::kF16) {
    load(hwy::float16_t{},
         [](auto halves) HWY_ATTR { return FromHalves(halves); });
  } else if (numbers.type == Type::kU8) {
    load(uint8_t{}, from_bytes);
  } else {
    load(int8_t{}, from_bytes);
  }
}

// The scales of a block, and the stored numbers that stand for 0.
template <int kVectors>
struct BlockScales {
  HWY_INLINE BlockScales(const NarrowWeights& w, int64_t panel, int64_t block) {
    LoadBlockNumbers(w.scales, w.blocks, panel, block, 1, scales);
    LoadBlockNumbers(w.zero_points, w.blocks, panel, block, 0, zeros);
    MLRT_UNROLLED for (int v = 0; v < kVectors; ++v) zeros[v] =
        hn::Add(zeros[v], hn::Set(Floats(), w.offset));
  }

  FloatVector scales[kVectors];
  FloatVector zeros[kVectors];
};

// Vector `v` of a row that has only `columns` elements.
template <typename D, typename T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> LoadColumns(D d, const T* row, int64_t columns, int v) {
  const int64_t left = columns - v * kLanes;
  if (row == nullptr || left <= 0) return hn::Zero(d);
  return left >= kLanes ? hn::LoadU(d, row + v * kLanes)
                        : hn::LoadN(d, row + v * kLanes, left);
}

template <typename V, typename T = hn::TFromV<V>>
HWY_INLINE void StoreColumns(V vector, T* row, int64_t columns, int v) {
  const int64_t left = columns - v * kLanes;
  if (left >= kLanes) {
    hn::StoreU(vector, hn::DFromV<V>(), row + v * kLanes);
  } else if (left > 0) {
    hn::StoreN(vector, hn::DFromV<V>(), row + v * kLanes, left);
  }
}

// The part of `p` from a row and a column on.
HWY_INLINE NarrowProduct PartFrom(NarrowProduct p, int64_t row,
                                  int64_t column) {
  p.a = static_cast<const std::byte*>(p.a) + row * p.a_stride;
  p.rows -= row;
  p.first_column += column;
  p.columns -= column;
  if (p.start != nullptr) p.start += column;
  p.c += row * p.c_stride + column;
  return p;
}

}  // namespace mlrt::internal::simd::HWY_NAMESPACE::narrow
HWY_AFTER_NAMESPACE();

#endif
