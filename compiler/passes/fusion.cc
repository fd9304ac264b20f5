#include "compiler/passes/fusion.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/passes/analysis.h"
#include "runtime/bytecode/typing.h"

namespace mlrt::internal {
namespace {

// The limits of the ops, as their summaries give them.
constexpr int kMostValues = 64;
constexpr int64_t kMostRowBytes = 32 << 10;
// With more, the strips of `fused` grow short.
constexpr int kMostElementwiseOps = 16;

// An op as one or more steps of a formula.
struct Step {
  static constexpr ValueId kUnnamed = -1;  // Only the next step reads it.

  std::string_view name;
  std::vector<ValueId> reads;
  ValueId result = kUnnamed;
  std::optional<Shape> settings;
  int64_t divisor = 0;  // Unless 0, a constant that it reads last.
};
using Steps = std::vector<Step>;

// Turns an op that has constant settings and a ranked operand into steps, which
// see whole tensors or else one row of each. It gives none if it cannot.
class Lowering {
 public:
  Lowering(const Function& function, const Instruction& op, bool by_row)
      : function_(function), op_(op), first_axis_(by_row ? 1 : 0) {}

  Steps Run() const {
    if (op_.op->fuses) return {{op_.op->name, op_.operands, op_.results[0]}};
    if (op_.IsOp("split")) return Split();
    if (op_.IsOp("slice")) return Slice();
    if (op_.op->name.starts_with("reduce_")) return Reduction();
    const Shape& result = function_.type(op_.results[0]).shape;
    if (Seen(x()).num_elements() != Seen(result).num_elements() ||
        (first_axis_ == 1 && x()[0] != result[0])) {
      return {};
    }
    return {Reshape(op_.operands[0])};
  }

  Shape Seen(const Shape& shape) const {
    return first_axis_ == 0 ? shape : shape.WithoutAxis(0);
  }

 private:
  const Shape& x() const { return function_.type(op_.operands[0]).shape; }
  int Axis(int64_t axis) const { return *NormalizeAxis(axis, x().rank()); }
  bool IsLastAxis(int axis) const {
    return axis == x().rank() - 1 && axis >= first_axis_;
  }
  std::vector<int64_t> Ints(size_t operand) const {
    return function_.values[op_.operands[operand]].constant.ToInts();
  }

  Step Reshape(ValueId operand) const {
    const ValueId result = op_.results[0];
    return {"reshape", {operand}, result, Seen(function_.type(result).shape)};
  }
  Step Part(ValueId result, int64_t start) const {
    const int64_t end = start + function_.type(result).shape.back();
    return {"slice", {op_.operands[0]}, result, Shape{start, end}};
  }

  Steps Split() const {
    if (!IsLastAxis(Axis(op_.attributes.Get<int64_t>("axis", 0)))) return {};
    Steps steps;
    int64_t start = 0;
    for (ValueId result : op_.results) {
      start = steps.emplace_back(Part(result, start)).settings->back();
    }
    return steps;
  }

  Steps Slice() const {
    if (op_.operands.size() < 4 || x().rank() <= first_axis_) return {};
    const std::vector<int64_t> starts = Ints(1);
    const std::vector<int64_t> ends = Ints(2);
    const std::vector<int64_t> axes = Ints(3);
    int64_t start = 0;
    for (size_t i = 0; i < axes.size(); ++i) {
      const int axis = Axis(axes[i]);
      const int64_t length = x()[axis] < 0 ? kMaxElements : x()[axis];
      if (op_.operands.size() > 4 && Ints(4)[i] != 1) return {};
      if (IsLastAxis(axis)) {
        start = std::max<int64_t>(starts[i] + (starts[i] < 0 ? length : 0), 0);
      } else if (starts[i] != 0 || ends[i] < length) {
        return {};
      }
    }
    if (start >= x().back()) return {};
    return {Part(op_.results[0], start)};
  }

  Steps Reduction() const {
    if (op_.operands.size() < 2) return {};
    Shape kept = x();
    for (int64_t axis : Ints(1)) {
      if (Axis(axis) < first_axis_) return {};
      kept[Axis(axis)] = 1;
    }
    int runs = 0;  // Of neighboring axes that shrink.
    bool is_in_run = false;
    for (int axis = first_axis_; axis < x().rank(); ++axis) {
      if (x()[axis] == 1) continue;
      runs += kept[axis] == 1 && !is_in_run;
      is_in_run = kept[axis] == 1;
    }
    if (runs != 1) return {};
    const bool is_mean = op_.IsOp("reduce_mean");
    Steps steps = {{.name = is_mean ? "reduce_sum" : op_.op->name,
                    .reads = {op_.operands[0]},
                    .settings = Seen(kept)}};
    if (is_mean) {
      steps.push_back(
          {.name = "div",
           .reads = {Step::kUnnamed},
           .divisor = Seen(x()).num_elements() / Seen(kept).num_elements()});
    }
    if (op_.attributes.Get<int64_t>("keep_dims", 0) == 0) {
      steps.push_back(Reshape(Step::kUnnamed));
    } else {
      steps.back().result = op_.results[0];
    }
    return steps;
  }

  const Function& function_;
  const Instruction& op_;
  const int first_axis_;
};

bool MayBeLowered(const Function& function, const Instruction& op) {
  constexpr std::string_view kNames[] = {
      "reduce_sum", "reduce_mean", "reduce_min", "reduce_max", "reshape",
      "squeeze",    "unsqueeze",   "split",      "slice"};
  return op.op->fuses ||
         (std::ranges::count(kNames, op.op->name) != 0 &&
          std::all_of(op.operands.begin() + 1, op.operands.end(),
                      [&](ValueId id) {
                        const ValueInfo& setting = function.values[id];
                        return setting.is_constant() &&
                               setting.type.dtype != DType::kU64;
                      }));
}

// Steps spell out the shapes, so the types must say all that the rule does.
bool HasExactTypes(const SymbolTable& symbols, const Function& function,
                   const Instruction& op) {
  const absl::StatusOr<ResultTypes> inferred =
      InferResultTypes(symbols, function, op);
  return inferred.ok() && inferred->shape_error.ok() &&
         std::ranges::equal(inferred->types, op.results, {}, {},
                            [&](ValueId id) { return function.type(id); });
}

// The bytes that the op's steps compute, unless it does not fit `fused_rows`.
std::optional<int64_t> Measure(const Function& function, const Instruction& op,
                               bool by_row, int& num_values) {
  const auto bytes_of = [&](ValueId id, bool has_rows) -> int64_t {
    const Type& type = function.type(id);
    if (type.shape.rank() < (has_rows ? 1 : 0)) return 0;
    return type.shape.Product(has_rows ? 1 : 0, type.shape.rank()) *
           static_cast<int64_t>(SizeOf(type.dtype));
  };
  const auto fits = [](int64_t bytes) {
    return bytes > 0 && bytes <= kMostRowBytes;
  };
  const size_t num_reads = op.op->fuses ? op.operands.size() : 1;
  for (size_t i = 0; i < num_reads; ++i) {
    const ValueId id = op.operands[i];
    if (!fits(bytes_of(id, by_row && !ReadsAllRows(function, op, id))))
      return std::nullopt;
  }
  int64_t bytes = 0;
  for (ValueId id : op.results) {
    if (!fits(bytes_of(id, by_row))) return std::nullopt;
    bytes += bytes_of(id, by_row);
  }
  const Steps steps = Lowering(function, op, by_row).Run();
  if (steps.empty()) return std::nullopt;
  num_values = static_cast<int>(steps.size() + num_reads);
  if (op.IsOp("reduce_mean")) {
    ++num_values;
    return 2 * bytes;
  }
  return steps[0].name == "reshape" ? 0 : bytes;
}

// Numbers the values of a formula.
class Numbering {
 public:
  // One tensor may be read by row in one step, and whole in another.
  struct Operand {
    bool is_whole;
    ValueId id;
    auto operator<=>(const Operand&) const = default;
  };

  void Read(Operand operand) {
    if (Find(operand) == size()) operands_.push_back(operand);
  }
  void Define(ValueId id) { steps_.push_back(id); }
  void PutRowsFirst() {
    std::ranges::stable_sort(operands_, {}, &Operand::is_whole);
  }

  int64_t Find(Operand operand) const {
    const auto found = std::ranges::find(operands_, operand);
    if (found != operands_.end()) return found - operands_.begin();
    return OfStep(std::ranges::find(steps_, operand.id) - steps_.begin());
  }
  int64_t OfStep(int64_t step) const { return std::ssize(operands_) + step; }
  const std::vector<Operand>& operands() const { return operands_; }

 private:
  int64_t size() const { return OfStep(std::ssize(steps_)); }

  std::vector<Operand> operands_;
  std::vector<ValueId> steps_;
};

}  // namespace

bool ReadsAllRows(const Function& function, const Instruction& op,
                  ValueId operand) {
  return op.op->fuses && function.type(operand).shape.rank() <
                             function.type(op.results[0]).shape.rank();
}

Fusion Fusion::Of(const SymbolTable& symbols, const Function& function,
                  const Instruction& instruction) {
  if (!IsPlainOp(instruction) || !MayBeLowered(function, instruction))
    return {};
  const Type& result = function.type(instruction.results[0]);
  if (!IsFloat(result.dtype)) return {};
  Fusion fusion = {
      .is_elementwise = instruction.op->fuses && !result.is_scalar(),
      .has_only_scalars = instruction.op->fuses && result.is_scalar(),
      .num_ops = 1};
  if (!HasExactTypes(symbols, function, instruction)) return fusion;
  const auto whole = Measure(function, instruction, false, fusion.num_values);
  const auto row = Measure(function, instruction, true, fusion.num_values);
  fusion.is_small = whole.has_value();
  fusion.is_by_row = row.has_value();
  fusion.bytes = whole.value_or(0);
  fusion.row_bytes = row.value_or(0);
  return fusion;
}

Fusion Fusion::Join(const Fusion& first, const Fusion& second, int reads) {
  // The interpreter's own arithmetic is faster on scalars.
  if (first.has_only_scalars && second.has_only_scalars) return {};
  Fusion both = {.num_ops = first.num_ops + second.num_ops,
                 .num_values = first.num_values + second.num_values - reads,
                 .bytes = first.bytes + second.bytes,
                 .row_bytes = first.row_bytes + second.row_bytes};
  const bool has_room = both.num_values <= kMostValues;
  both.is_small = first.is_small && second.is_small && has_room &&
                  both.bytes <= kMostRowBytes;
  both.is_elementwise = first.is_elementwise && second.is_elementwise &&
                        both.num_ops <= kMostElementwiseOps;
  both.is_by_row = first.is_by_row && second.is_by_row && has_room &&
                   both.row_bytes <= kMostRowBytes;
  return both;
}

Instruction Fuse(const OpRegistry& ops, Function& function,
                 const Fusion& fusion,
                 const std::vector<const Instruction*>& members,
                 absl::FunctionRef<bool(ValueId)> is_wanted) {
  const bool by_row = !fusion.is_small && !fusion.is_elementwise;
  Numbering numbering;
  std::vector<std::pair<Step, std::vector<Numbering::Operand>>> steps;
  for (const Instruction* op : members) {
    for (Step& step : Lowering(function, *op, by_row).Run()) {
      std::vector<Numbering::Operand> reads;
      reads.reserve(2);
      for (ValueId id : step.reads) {
        reads.push_back({!by_row || (id != Step::kUnnamed &&
                                     ReadsAllRows(function, *op, id)),
                         id});
      }
      if (step.divisor != 0) {
        const DType dtype = function.type(op->results[0]).dtype;
        reads.push_back(
            {true, function.AddConstant(VisitFloat(dtype, [&]<typename T>(T) {
               return Value::Of(static_cast<T>(step.divisor));
             }))});
      }
      for (const Numbering::Operand& read : reads) numbering.Read(read);
      numbering.Define(step.result);
      steps.emplace_back(std::move(step), std::move(reads));
    }
  }
  numbering.PutRowsFirst();

  Instruction fused = {
      .op = ops.Find(fusion.is_small || by_row ? "fused_rows" : "fused"),
      .location = members.back()->location};
  std::vector<std::string> texts;
  std::vector<int64_t> outputs;
  for (const auto& [step, reads] : steps) {
    const int64_t number = numbering.OfStep(std::ssize(texts));
    std::string& text = texts.emplace_back(step.name);
    for (const Numbering::Operand& read : reads) {
      absl::StrAppend(
          &text, " ",
          read.id == Step::kUnnamed ? number - 1 : numbering.Find(read));
    }
    if (step.settings) absl::StrAppend(&text, " ", *step.settings);
    const bool is_last = texts.size() == steps.size();
    if (step.result != Step::kUnnamed &&
        (is_wanted(step.result) || (is_last && outputs.empty()))) {
      outputs.push_back(number);
      fused.results.push_back(step.result);
    }
  }
  fused.attributes = {{"steps", absl::StrJoin(texts, "; ")},
                      {"outputs", std::move(outputs)}};
  int64_t num_by_row = 0;
  for (const auto& [is_whole, id] : numbering.operands()) {
    fused.operands.push_back(id);
    num_by_row += is_whole ? 0 : 1;
  }
  if (by_row) fused.attributes.Set("by_row", num_by_row);
  return fused;
}

}  // namespace mlrt::internal
