#include "kernels/lines.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/work_ranges.h"

namespace mlrt::internal {
namespace {

// Neighboring lines stay together, so that they fill vectors and cache lines.
constexpr int64_t kBundleWidth = 64;

int64_t BundlesAcross(const simd::Lines& lines) {
  return (lines.inner + kBundleWidth - 1) / kBundleWidth;
}

WorkRanges RangesOfBundles(const LinePass& pass) {
  const simd::Lines& lines = pass.lines;
  return {lines.outer * BundlesAcross(lines),
          lines.length * std::min(lines.inner, kBundleWidth) *
              pass.nanos_per_element};
}

}  // namespace

absl::Status LinePass::Run(KernelHost& host, const void* x, void* out) const {
  const int64_t across = BundlesAcross(lines);
  const auto visit = [&](int64_t bundle, int64_t end) {
    while (bundle < end) {
      const int64_t outer = bundle / across;
      const int64_t first = bundle % across * kBundleWidth;
      simd::Lines part = lines;
      if (first == 0 && end - bundle >= across) {
        part.outer = (end - bundle) / across;
        bundle += part.outer * across;
      } else {
        part.outer = 1;
        part.width = std::min(kBundleWidth, lines.inner - first);
        ++bundle;
      }
      const int64_t from = outer * lines.length * lines.inner + first;
      const int64_t to = keeps_length ? from : outer * lines.inner + first;
      loop(static_cast<const std::byte*>(x) + from * SizeOf(in_dtype),
           static_cast<std::byte*>(out) + to * SizeOf(out_dtype), part);
    }
  };
  return RangesOfBundles(*this).ForEach(host, visit);
}

absl::Status BindLinePass(PrepareContext& context, const LinePass& pass) {
  if (RangesOfBundles(pass).is_split()) {
    return context.Bind([pass](KernelCall& call) {
      return pass.Run(call.host(), call.in(0), call.out());
    });
  }
  return context.Bind([loop = pass.loop, lines = pass.lines](KernelCall& call) {
    loop(call.in(0), call.out(), lines);
  });
}

}  // namespace mlrt::internal
