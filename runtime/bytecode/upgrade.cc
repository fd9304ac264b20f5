#include "runtime/bytecode/upgrade.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/typing.h"
#include "runtime/op/seed.h"

namespace mlrt::internal {
namespace {

// Any other name was a host's.
constexpr std::string_view kBuiltins =
    " abs acos acosh add and arg_max arg_min asin asinh atan atanh "
    "average_pool cast ceil concat conv conv_transpose cos cosh cum_sum delay"
    " dim div ensure_shape equal erf exp expand expm1 flatten floor floor_div"
    " fused fused_rows gather gather_elements gather_nd greater greater_equal"
    " is_inf is_nan less less_equal list_concat list_erase list_get "
    "list_insert list_new list_push list_push_rows list_resize list_set "
    "list_size list_split list_stack log log1p log_softmax matmul max "
    "max_pool min mod move_axis mul neg non_zero not not_equal optional_get "
    "optional_has optional_none optional_of or pad pow quantize random_normal"
    " random_uniform range reduce_max reduce_mean reduce_min reduce_prod "
    "reduce_sum relu rem require reshape reverse round scatter_elements "
    "scatter_nd shape shift_left shift_right sigmoid sign sin sinh size slice"
    " softmax softplus split sqrt squeeze sub tan tanh tile top_k transpose "
    "unsqueeze where xor ";

// The importers gave each random op a `seed`, also where the model had none.
// TensorFlow's then gave 0, and always a constant as the first place. ONNX's
// gave a serial number, and the bits of a double for a real seed.
void DropMadeUpSeed(const Function& function, Instruction& draw) {
  const auto* seed = std::get_if<int64_t>(draw.attributes.Find(kSeedAttribute));
  if (seed == nullptr || !draw.location.starts_with("node '")) return;
  const bool is_from_tensorflow =
      draw.operands.size() > 1 &&
      function.values[draw.operands[1]].is_constant();
  if (is_from_tensorflow ? *seed != 0 : *seed < 1 || *seed > INT32_MAX) return;
  draw.attributes.Set(kNodeAttribute, *seed);
  draw.attributes.Erase(kSeedAttribute);
}

// A fused op had its body in a string, as in "mul 0 1; reduce_sum 2 [4,1]". The
// operands and then the steps were numbered. The steps saw one row of each of
// the first `by_row` operands, and the whole of the others.
class FormulaReader {
 public:
  FormulaReader(const OpRegistry& ops, Function& function, Instruction& fused)
      : ops_(ops), function_(function), fused_(fused) {}

  absl::Status Read() {
    const Attributes old = std::exchange(fused_.attributes, {});
    MLRT_RETURN_IF_ERROR(CheckAttributes(
        old, {AttributeSpec::Required("steps", AttributeKind::kString),
              AttributeSpec::Required("outputs", AttributeKind::kInts),
              AttributeSpec::Optional("by_row", AttributeKind::kInt)}));
    for (ValueId id : fused_.operands) {
      body_.arguments.push_back(function_.AddValue(function_.type(id)));
      items_.push_back({body_.arguments.back(),
                        std::ssize(items_) < old.Get<int64_t>("by_row", 0)});
    }
    const std::string& steps = std::get<std::string>(*old.Find("steps"));
    for (std::string_view step :
         absl::StrSplit(steps, ';', absl::SkipWhitespace())) {
      if (!ReadStep(step))
        return Invalid("step '", absl::StripAsciiWhitespace(step),
                       "' is not an op that fuses, applied to earlier values");
      MLRT_RETURN_IF_ERROR(status_);
    }
    for (int64_t output :
         std::get<std::vector<int64_t>>(*old.Find("outputs"))) {
      if (output < 0 || output >= std::ssize(items_))
        return Invalid("output ", output, " is not a step");
      body_.results.push_back(items_[output].id);
    }
    fused_.regions = {std::move(body_)};
    return absl::OkStatus();
  }

 private:
  struct Item {
    ValueId id;
    bool has_rows;
  };

  bool ReadStep(std::string_view text) {
    const std::vector<std::string_view> words =
        absl::StrSplit(text, absl::ByAnyChar(" [,]"), absl::SkipEmpty());
    if (words.size() < 2 || std::ssize(items_) >= kMostFusedTensors)
      return false;
    const std::string_view name = words[0];
    const OpDef* op = ops_.Find(name);
    if (op == nullptr) return false;
    std::vector<Item> reads;
    std::vector<int64_t> settings;
    for (size_t i = 1; i < words.size(); ++i) {
      uint32_t number = 0;
      if (!absl::SimpleAtoi(words[i], &number)) return false;
      if (i > 1 && op->element_loop == nullptr) {
        settings.push_back(number);
      } else if (number < items_.size()) {
        reads.push_back(items_[number]);
      } else {
        return false;
      }
    }
    if (op->element_loop != nullptr && reads.size() == 2) {
      items_.push_back({Binary(name, reads[0], reads[1]),
                        reads[0].has_rows || reads[1].has_rows});
      return true;
    }
    if (reads.size() != 1 || settings.size() > kMaxRank) return false;
    const auto [x, has_rows] = reads[0];
    if (op->element_loop != nullptr) {
      items_.push_back({Emit(name, {x}), has_rows});
    } else if (name == "reshape") {
      if (has_rows) settings.insert(settings.begin(), -1);
      items_.push_back({Emit(name, {x, Ints(settings)}), has_rows});
    } else if (name == "slice" && settings.size() == 2) {
      items_.push_back({Emit(name, {x, Ints({settings[0]}), Ints({settings[1]}),
                                    Ints({-1})}),
                        has_rows});
    } else if (name.starts_with("reduce_")) {
      std::vector<int64_t> axes;
      for (int64_t axis = -std::ssize(settings); axis < 0; ++axis) {
        if (settings.end()[axis] == 1) axes.push_back(axis);
      }
      items_.push_back(
          {Emit(name, {x, Ints(axes)}, {{"keep_dims", int64_t{1}}}), has_rows});
    } else {
      return false;
    }
    return true;
  }

  ValueId Binary(std::string_view name, Item a, Item b) {
    const auto leads = [&](Item x, Item other) {
      const Shape& own = function_.type(x.id).shape;
      const Shape& shape = function_.type(other.id).shape;
      return !x.has_rows || x.id == other.id ||
             (own.has_rank() && shape.has_rank() &&
              own.rank() >= shape.rank() + (other.has_rows ? 0 : 1));
    };
    if (leads(a, b) && leads(b, a)) return Emit(name, {a.id, b.id});
    // Broadcasting lines up the last axes, so the rows go there for a while.
    const auto rows_last = [&](Item x) {
      return x.has_rows ? MoveAxis(x.id, 0, -1)
                        : Emit("unsqueeze", {x.id, Ints({-1})});
    };
    return MoveAxis(Emit(name, {rows_last(a), rows_last(b)}), -1, 0);
  }

  ValueId MoveAxis(ValueId x, int64_t from, int64_t to) {
    return Emit("move_axis", {x}, {{"from", from}, {"to", to}});
  }
  ValueId Ints(const std::vector<int64_t>& ints) {
    return function_.AddConstant(Value::OfInts(ints));
  }

  ValueId Emit(std::string_view name, std::vector<ValueId> operands,
               Attributes attributes = {}) {
    const ValueId result = function_.AddValue(Type());
    const absl::StatusOr<ResultTypes> inferred =
        InferResultTypes(function_, body_.instructions.emplace_back(Instruction{
                                        .op = ops_.Find(name),
                                        .operands = std::move(operands),
                                        .results = {result},
                                        .attributes = std::move(attributes)}));
    if (inferred.ok()) function_.values[result].type = inferred->types[0];
    status_.Update(WithContext(inferred.status(), name));
    return result;
  }

  const OpRegistry& ops_;
  Function& function_;
  Instruction& fused_;
  Region body_;
  std::vector<Item> items_;
  absl::Status status_;
};

}  // namespace

const OpDef* FindOpOfVersion1(const OpRegistry& ops, std::string_view name) {
  if (!absl::StrContains(kBuiltins, absl::StrCat(" ", name, " ")))
    return ops.FindHostOp(name);
  return ops.Find(name == "fused_rows" ? "fused" : name);
}

absl::Status UpgradeFromVersion1(const OpRegistry& ops, Function& function,
                                 Instruction& instruction) {
  if (instruction.opcode != Opcode::kOp) return absl::OkStatus();
  if (instruction.op->is_random) DropMadeUpSeed(function, instruction);
  if (!instruction.op->takes_body || !instruction.regions.empty())
    return absl::OkStatus();
  return FormulaReader(ops, function, instruction).Read();
}

}  // namespace mlrt::internal
