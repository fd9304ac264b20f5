#include "kernels/flat_plan.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "kernels/copy.h"
#include "kernels/simd/fold_grid.h"

namespace mlrt::internal {
namespace {

using Kind = Formula::Step::Kind;

// Copies rows of bytes from `a`, to lie end to end.
template <typename Copier>
void CopyGrid(const void* a, const void*, void* out, const simd::Grid& shared) {
  const simd::Grid grid = shared;  // No store can change a copy.
  for (int64_t row = 0; row < grid.rows; ++row) {
    Copier()(static_cast<std::byte*>(out) + row * grid.columns,
             static_cast<const std::byte*>(a) + row * grid.operands[0].row,
             grid.columns);
  }
}

// The axes that a step walks, innermost first. Neighbors that its two operands
// and its result treat alike are merged.
struct Axes {
  enum Stream : uint8_t { kA, kB, kOut };
  struct Axis {
    int32_t size = 1;
    int32_t strides[3] = {};  // In elements, by stream.
  };

  void AddOuter(int64_t size, bool in_a, bool in_b, bool in_out) {
    if (size == 1) return;
    const bool has[] = {in_a, in_b, in_out};
    Axis axis = {.size = static_cast<int32_t>(size)};
    bool is_like_inner = count > 0;
    for (int s : {kA, kB, kOut}) {
      if (has[s]) axis.strides[s] = std::exchange(spans[s], spans[s] * size);
      is_like_inner =
          is_like_inner && has[s] == (at[count - 1].strides[s] != 0);
    }
    if (is_like_inner) {
      at[count - 1].size *= axis.size;
    } else {
      at[count++] = axis;
    }
  }

  // The two innermost axes.
  simd::Grid grid() const {
    return {at[1].size,
            at[0].size,
            {{at[1].strides[kA], at[0].strides[kA]},
             {at[1].strides[kB], at[0].strides[kB]}}};
  }

  // Whether one call of a loop takes in all that goes into a result.
  bool FoldsInOneGrid() const {
    const auto is_reduced = [](const Axis& a) { return a.strides[kOut] == 0; };
    return std::count_if(at, at + count, is_reduced) == 1 &&
           std::find_if(at, at + count, is_reduced) - at < 2;
  }

  Axis at[kMaxRank + 1];
  int count = 0;
  int32_t spans[3] = {1, 1, 1};
};

}  // namespace

class FlatPlan::Builder {
 public:
  Builder(FlatPlan& plan, const RowFormula& formula, int64_t rows)
      : plan_(plan), f_(formula), rows_(rows) {}

  void Build(uint64_t results) {
    uint64_t needed = 0;
    for (int i = 0; i < f_.num_results; ++i) {
      if ((results >> i & 1) == 0) continue;
      needed |= f_.sources[f_.outputs[i]];
      int value = f_.outputs[i];
      ++num_uses_[value];
      while (Is(value, Kind::kReshape)) value = f_.steps[value].a;
      if (!homes_[value]) homes_[value] = ResultPlace(i);
    }
    for (int v = f_.num_operands; v < f_.num_values; ++v) {
      if ((needed >> v & 1) == 0) continue;
      ++num_uses_[f_.steps[v].a];
      if (f_.steps[v].b != f_.steps[v].a) ++num_uses_[f_.steps[v].b];
    }
    for (int v = f_.num_operands; v < f_.num_values; ++v) {
      if ((needed >> v & 1) != 0 && TakesInItsOperand(v)) {
        is_taken_in_[f_.steps[v].a] = true;
      }
    }
    plan_.calls_.reserve(f_.num_values - f_.num_operands);
    for (int v = 0; v < f_.num_values; ++v) {
      if ((needed >> v & 1) != 0 && !is_taken_in_[v]) Add(v);
    }
    for (int i = 0; i < f_.num_results; ++i) {
      const int value = f_.outputs[i];
      if ((results >> i & 1) == 0 || places_[value].base == ResultPlace(i).base)
        continue;
      AddCopy(places_[value], ResultPlace(i), 1, Bytes(value), 0);
    }
  }

 private:
  bool Is(int value, Kind kind) const {
    return value >= f_.num_operands && f_.steps[value].kind == kind;
  }
  bool is_f64() const { return f_.element_size == sizeof(double); }
  bool HasRows(int value) const { return f_.RowsOrOne(value) != 1; }
  int64_t Elements(int value) const {
    return f_.shapes[value].num_elements() * (HasRows(value) ? rows_ : 1);
  }
  int64_t Bytes(int value) const { return Elements(value) * f_.element_size; }
  Place ResultPlace(int i) const {
    return {.base = static_cast<uint32_t>(f_.num_operands + i)};
  }

  // Gives a value that is computed its place: a result, or else the scratch.
  Place Allocate(int value) {
    if (homes_[value]) return places_[value] = *homes_[value];
    places_[value] = {plan_.scratch_base_, scratch_bytes_};
    scratch_bytes_ += (Bytes(value) + kCacheLine - 1) / kCacheLine * kCacheLine;
    return places_[value];
  }

  // Walks the shape of the value `whole`.
  Axes AxesOf(int whole, int a, int b, int out) const {
    const Shape& shape = f_.shapes[whole];
    Axes axes;
    for (int from_end = 1; from_end <= shape.rank(); ++from_end) {
      const auto has = [&](int value) {
        const Shape& own = f_.shapes[value];
        return own.rank() >= from_end && own[own.rank() - from_end] != 1;
      };
      axes.AddOuter(shape[shape.rank() - from_end], has(a), has(b), has(out));
    }
    if (HasRows(whole)) axes.AddOuter(rows_, HasRows(a), HasRows(b), true);
    return axes;
  }

  // Whether `value` is a reduction that computes its operand as it goes.
  bool TakesInItsOperand(int value) const {
    if (!Is(value, Kind::kReduce)) return false;
    const int operand = f_.steps[value].a;
    if (!Is(operand, Kind::kBinary) || num_uses_[operand] != 1) return false;
    const Formula::Step& inner = f_.steps[operand];
    return inner.binary == simd::CombinesWith(f_.steps[value].binary) &&
           AxesOf(operand, inner.a, inner.b, value).FoldsInOneGrid();
  }

  void Add(int value) {
    if (value < f_.num_operands) {
      places_[value] = {.base = static_cast<uint32_t>(value)};
      return;
    }
    const Formula::Step& step = f_.steps[value];
    switch (step.kind) {
      case Kind::kUnary:
        plan_.calls_.push_back(
            {.unary = simd::FindUnaryLoop(step.unary, is_f64()),
             .a = places_[step.a],
             .out = Allocate(value),
             .grid = {.columns = static_cast<int32_t>(Elements(value))}});
        return;
      case Kind::kBinary: {
        const Axes axes = AxesOf(value, step.a, step.b, value);
        return AddCalls(
            simd::FindLoopForGrid(step.binary, is_f64(), axes.grid()), axes,
            step.a, step.b, value);
      }
      case Kind::kReduce:
        return AddReduction(value, step);
      case Kind::kSlice:
        return AddSlice(value, step);
      case Kind::kReshape:
        places_[value] = places_[step.a];
    }
  }

  void AddReduction(int value, const Formula::Step& step) {
    int a = step.a;
    int b = step.a;
    simd::FoldSource source = simd::FoldSource::kPlain;
    if (is_taken_in_[step.a]) {
      a = f_.steps[step.a].a;
      b = f_.steps[step.a].b;
      const Axes::Axis columns = AxesOf(step.a, a, b, value).at[0];
      if (columns.strides[Axes::kB] == 0) std::swap(a, b);
      source = columns.strides[Axes::kA] == columns.strides[Axes::kB]
                   ? simd::FoldSource::kCombined
                   : simd::FoldSource::kCombinedFixed;
    }
    const Axes axes = AxesOf(step.a, a, b, value);
    const bool for_each_row = axes.at[0].strides[Axes::kOut] == 0;
    AddCalls(simd::FindFoldLoop(step.binary, is_f64(), source, for_each_row,
                                axes.grid()),
             axes, a, b, value);
  }

  void AddSlice(int value, const Formula::Step& step) {
    Place start = places_[step.a];
    start.offset += step.settings[0] * f_.element_size;
    const int64_t length = f_.shapes[value].back();
    if (Elements(value) == length) {
      places_[value] = start;
      return;
    }
    AddCopy(start, Allocate(value), Elements(value) / length,
            length * f_.element_size,
            f_.shapes[step.a].back() * f_.element_size);
  }

  void AddCopy(Place from, Place to, int64_t rows, int64_t row_bytes,
               int64_t stride) {
    plan_.calls_.push_back({.binary = VisitCopier(row_bytes,
                                                  []<typename Copier>(Copier) {
                                                    return simd::BinaryLoop{
                                                        CopyGrid<Copier>};
                                                  }),
                            .a = from,
                            .b = from,
                            .out = to,
                            .grid = {static_cast<int32_t>(rows),
                                     static_cast<int32_t>(row_bytes),
                                     {{.row = static_cast<int32_t>(stride)}}}});
  }

  // A call for each position on the axes that the loop's grid leaves over.
  void AddCalls(simd::BinaryLoop loop, const Axes& axes, int a, int b,
                int out) {
    Repeat({.binary = loop,
            .a = places_[a],
            .b = places_[b],
            .out = Allocate(out),
            .grid = axes.grid()},
           axes, axes.count - 1);
  }
  void Repeat(Call call, const Axes& axes, int axis) {
    if (axis < 2) return plan_.calls_.push_back(call);
    const auto& [size, strides] = axes.at[axis];
    for (int i = 0; i < size; ++i) {
      Repeat(call, axes, axis - 1);
      call.a.offset += strides[Axes::kA] * f_.element_size;
      call.b.offset += strides[Axes::kB] * f_.element_size;
      call.out.offset += strides[Axes::kOut] * f_.element_size;
    }
  }

  FlatPlan& plan_;
  const RowFormula& f_;
  const int64_t rows_;
  uint32_t scratch_bytes_ = 0;
  // All by value.
  Place places_[Formula::kMaxValues];
  std::optional<Place> homes_[Formula::kMaxValues];  // The result that it is.
  uint8_t num_uses_[Formula::kMaxValues] = {};
  bool is_taken_in_[Formula::kMaxValues] = {};
};

int64_t FlatPlan::MostRows(const RowFormula& formula) {
  constexpr int64_t kStripBytes = RowFormula::kMostRowBytes / 2;
  // A strip is also the grain at which the work is shared and can be stopped.
  constexpr double kStripNanos = 20'000;
  const int64_t rows =
      std::min(kStripBytes / std::max(formula.row_bytes, int64_t{4}),
               static_cast<int64_t>(kStripNanos /
                                    std::max<double>(formula.row_nanos, 1)));
  return static_cast<int64_t>(std::bit_floor<uint64_t>(rows | 1));
}

FlatPlan::FlatPlan(const RowFormula& formula, uint64_t results, int64_t rows)
    : scratch_base_(formula.num_operands + formula.num_results) {
  Builder(*this, formula, rows).Build(results);
}

}  // namespace mlrt::internal
