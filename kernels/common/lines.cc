#include "kernels/common/lines.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/common/work_ranges.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

// Neighboring lines stay together, so that they fill vectors and cache lines.
constexpr int64_t kBundleWidth = 64;

int64_t BundlesAcross(const simd::Lines& lines) {
  return CeilDiv(lines.inner, kBundleWidth);
}

// A bundle this long takes well under a millisecond.
int64_t PieceLength(const simd::Lines& lines) {
  return (int64_t{1} << 21) / std::min(lines.inner, kBundleWidth);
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

bool LinePass::has_long_lines() const {
  return lines.length > PieceLength(lines);
}

absl::Status LinePass::ForEachPiece(
    KernelHost& host, bool from_the_end,
    absl::FunctionRef<absl::Status(int64_t, int64_t, const LinePass&)> visit)
    const {
  const int64_t length = PieceLength(lines);
  LinePass piece = *this;
  piece.lines.outer = 1;
  for (int64_t outer = 0; outer < lines.outer; ++outer) {
    for (int64_t done = 0; done < lines.length; done += length) {
      const int64_t left = lines.length - done;
      piece.lines.length = std::min(left, length);
      MLRT_RETURN_IF_ERROR(host.CheckForStop());
      MLRT_RETURN_IF_ERROR(
          visit(outer, from_the_end ? left - piece.lines.length : done, piece));
    }
  }
  return absl::OkStatus();
}

absl::Status LinePass::RunInPieces(KernelCall& call, const void* x,
                                   void* out) const {
  if (!has_long_lines()) return Run(call.host(), x, out);
  const int64_t row_bytes =
      lines.inner * static_cast<int64_t>(SizeOf(in_dtype));
  LinePass last = *this;
  last.lines.length = (lines.length - 1) / PieceLength(lines) + 1;
  MLRT_ASSIGN_OR_RETURN(
      Value partial, call.Scratch(lines.outer * last.lines.length * row_bytes));
  auto* to = partial.mutable_data<std::byte>();
  const auto reduce = [&](int64_t outer, int64_t first, const LinePass& piece) {
    return piece.Run(call.host(),
                     static_cast<const std::byte*>(x) +
                         (outer * lines.length + first) * row_bytes,
                     std::exchange(to, to + row_bytes));
  };
  MLRT_RETURN_IF_ERROR(
      ForEachPiece(call.host(), /*from_the_end=*/false, reduce));
  return last.RunInPieces(call, partial.data(), out);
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
