#include "kernels/fused/strips.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>

namespace mlrt::internal {
namespace {

constexpr int64_t kStripBytes = kMostFusedRowBytes / 2;
// A strip is also the grain at which the work is shared and can be stopped.
constexpr double kStripNanos = 20'000;

// Gives the tensors in `with_rows` that many.
const Dataflow& SetRows(Dataflow& graph, uint64_t with_rows, int64_t rows) {
  for (int t = 0; t < graph.num_tensors(); ++t) {
    Dataflow::Tensor& tensor = graph.tensors[t];
    if (!Has(with_rows, t)) continue;
    tensor.shape[0] = rows;
    if (tensor.is_reduction()) tensor.rearrangement->kept[0] = rows;
  }
  return graph;
}

// For elementwise work, a row is as many inner axes as fit in a strip.
MergedAxes CutAnywhere(Dataflow& graph, uint64_t needed, const Shape& result) {
  MergedAxes all;
  for (int from_end = 1; from_end <= result.rank(); ++from_end) {
    uint64_t varying = 0;
    for (int t = 0; t < graph.num_tensors(); ++t)
      varying |= HasAxis(graph.tensors[t].shape, from_end) ? Bit(t) : 0;
    all.AddOuter(result[result.rank() - from_end], varying & needed);
  }
  int64_t row_bytes = 0;
  int64_t widest = 0;
  for (int t = 0; t < graph.num_tensors(); ++t) {
    const auto size = static_cast<int64_t>(SizeOf(graph.tensors[t].dtype));
    if (!Has(needed, t)) continue;
    widest = std::max(widest, size);
    if (!graph.tensors[t].is_input()) row_bytes += size;
  }
  row_bytes = std::max(row_bytes, widest);
  int cut = 0;
  while (cut + 1 < all.rank && all.dims[cut] <= kStripBytes / row_bytes)
    row_bytes *= all.dims[cut++];
  for (int t = 0; t < graph.num_tensors(); ++t) {
    Shape& shape = graph.tensors[t].shape = {1};
    for (int axis = cut - 1; axis >= 0; --axis)
      shape.push_back(all.Varies(t, axis) ? all.dims[axis] : 1);
  }
  MergedAxes outer;
  for (int axis = cut; axis < all.rank; ++axis)
    outer.AddOuter(all.dims[axis], all.varying[axis]);
  return outer;
}

// The tensors that are cut along with axis 0 of `results`, if each row of those
// needs only the same row of these, and the whole of the others.
std::optional<uint64_t> TensorsWithRows(const Dataflow& graph, uint64_t results,
                                        int64_t rows) {
  uint64_t with_rows = 0;
  uint64_t whole = 0;
  for (int i = 0; i < graph.num_results(); ++i) {
    if (Has(results, i)) with_rows |= Bit(graph.results[i]);
  }
  for (int t = graph.num_tensors() - 1; t >= 0; --t) {
    const Dataflow::Tensor& tensor = graph.tensors[t];
    for (int i = 0; Has(with_rows, t) && i < tensor.num_operands; ++i) {
      const Dataflow::Tensor& operand = graph.tensors[tensor.operands[i]];
      const bool has_rows =
          tensor.rearrangement
              ? tensor.rearrangement->KeepsRows(operand.shape, tensor.shape)
              : operand.shape.rank() == tensor.shape.rank() &&
                    operand.shape[0] == rows;
      if (has_rows) {
        with_rows |= Bit(tensor.operands[i]);
      } else if (tensor.rearrangement) {
        return std::nullopt;
      } else {
        whole |= operand.sources;
      }
    }
  }
  return (with_rows & whole) == 0 ? std::optional(with_rows) : std::nullopt;
}

int64_t CountStrips(const MergedAxes& axes, int64_t strip_rows) {
  int64_t count = CeilDiv(axes.dims[0], strip_rows);
  for (int axis = 1; axis < axes.rank; ++axis) count *= axes.dims[axis];
  return count;
}

}  // namespace

bool FitsOnePlan(const Dataflow::Size& size) {
  return std::max(size.bytes, size.largest_input) <= kMostFusedRowBytes;
}

std::optional<Strips> Strips::Cut(const Dataflow& graph, int first,
                                  uint64_t& covered) {
  const bool is_elementwise = std::ranges::none_of(
      graph.tensors,
      [](const Dataflow::Tensor& t) { return t.rearrangement.has_value(); });
  const Shape& shape = graph.result(first).shape;
  const auto rows_of = [](const Shape& s) { return s.is_scalar() ? 1 : s[0]; };
  const int64_t rows = rows_of(shape);
  uint64_t results = 0;
  for (int i = first; i < graph.num_results(); ++i) {
    const Shape& other = graph.result(i).shape;
    if (is_elementwise ? other == shape : rows_of(other) == rows)
      results |= Bit(i);
  }
  covered |= results;
  const uint64_t needed = graph.NeededBy(results);
  Dataflow row = graph;
  if (FitsOnePlan(row.SizeOfSome(needed)))
    return Strips(row, results, MergedAxes(), 1, 0);
  MergedAxes axes;
  if (is_elementwise) {
    axes = CutAnywhere(row, needed, shape);
  } else if (const auto with_rows =
                 rows == 1 ? std::nullopt
                           : TensorsWithRows(graph, results, rows)) {
    SetRows(row, *with_rows, 1);
    axes.AddOuter(rows, *with_rows);
  }
  const Dataflow::Size size = row.SizeOfSome(needed);
  if (!FitsOnePlan(size)) return std::nullopt;
  const int64_t most_rows =
      std::min(kStripBytes / std::max(size.bytes, int64_t{4}),
               static_cast<int64_t>(kStripNanos / std::max(size.nanos, 1.0)));
  const auto strip_rows =
      static_cast<int64_t>(std::bit_floor<uint64_t>(most_rows | 1));
  return Strips(row, results, axes, std::min(strip_rows, axes.dims[0]),
                size.nanos);
}

Strips::Strips(Dataflow& row, uint64_t results, const MergedAxes& axes,
               int64_t strip_rows, double row_nanos)
    : axes_(axes),
      num_whole_(axes.dims[0] / strip_rows),
      ranges_(CountStrips(axes, strip_rows),
              static_cast<double>(strip_rows) * row_nanos),
      whole_(SetRows(row, axes.varying[0], strip_rows), results) {
  if (const int64_t rest = axes.dims[0] % strip_rows; rest != 0)
    rest_.emplace(SetRows(row, axes.varying[0], rest), results);
  SetRows(row, axes.varying[0], 1);
  axes_.dims[0] = CeilDiv(axes.dims[0], strip_rows);
  const auto add = [&](int base, int t) {
    Moving moving = {.base = base};
    const int64_t row_bytes = row.tensors[t].bytes();
    int64_t bytes = row_bytes;
    for (int axis = 0; axis < axes.rank; ++axis) {
      if (!axes.Varies(t, axis)) continue;
      moving.strides[axis] = axis == 0 ? row_bytes * strip_rows : bytes;
      bytes *= axes.dims[axis];
    }
    if (bytes != row_bytes) moving_.push_back(moving);
  };
  for (int t = 0; t < row.num_tensors(); ++t) {
    if (row.tensors[t].is_input()) add(t, t);
  }
  for (int i = 0; i < row.num_results(); ++i) {
    if (Has(results, i)) add(FlatPlan::kFirstResult + i, row.results[i]);
  }
}

absl::Status Strips::Run(KernelCall& call) const {
  return ranges_.ForEach(call.host(), [&](int64_t begin, int64_t end) {
    FlatPlan::Bases bases;
    const int64_t line_length = axes_.dims[0];
    int64_t place = begin % line_length;
    for (int64_t strip = begin; strip < end; ++strip) {
      if (strip == begin || place == 0) {
        whole_.FindBases(call, bases);
        for (int64_t left = strip, axis = 0; left > 0;
             left /= axes_.dims[axis++]) {
          for (const Moving& moving : moving_)
            bases[moving.base] +=
                left % axes_.dims[axis] * moving.strides[axis];
        }
      } else {
        for (const Moving& moving : moving_)
          bases[moving.base] += moving.strides[0];
      }
      (place < num_whole_ ? whole_ : *rest_).Run(bases);
      if (++place == line_length) place = 0;
    }
  });
}

}  // namespace mlrt::internal
