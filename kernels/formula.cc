#include "kernels/formula.h"

#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "kernels/elementwise.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

using Kind = Formula::Step::Kind;

#define MLRT_UNARY(Name, text) {text " ", {.unary = simd::UnaryOp::k##Name}},
#define MLRT_BINARY(Name, text) \
  {text " ", {.kind = Kind::kBinary, .binary = simd::BinaryOp::k##Name}},
constexpr std::pair<std::string_view, Formula::Step> kNames[] = {
    MLRT_BINARY_VECTOR_OPS(MLRT_BINARY)
        MLRT_UNARY_VECTOR_OPS(MLRT_UNARY){"reshape ", {.kind = Kind::kReshape}},
    {"slice ", {.kind = Kind::kSlice}},
    {"reduce_sum ", {.kind = Kind::kReduce, .binary = simd::BinaryOp::kAdd}},
    {"reduce_min ", {.kind = Kind::kReduce, .binary = simd::BinaryOp::kMin}},
    {"reduce_max ", {.kind = Kind::kReduce, .binary = simd::BinaryOp::kMax}}};
#undef MLRT_BINARY
#undef MLRT_UNARY

void SkipSpaces(std::string_view& text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
}

template <typename Number>
bool ConsumeNumber(std::string_view& text, Number& number) {
  SkipSpaces(text);
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  SkipSpaces(text);
  return error == std::errc();
}

bool ConsumeValue(std::string_view& text, int num_values, uint8_t& value) {
  return ConsumeNumber(text, value) && value < num_values;
}

bool ConsumeSettings(std::string_view& text, Formula::Step& step) {
  if (!absl::ConsumePrefix(&text, "[")) return false;
  while (!absl::ConsumePrefix(&text, "]")) {
    if (step.num_settings == kMaxRank ||
        (step.num_settings > 0 && !absl::ConsumePrefix(&text, ",")) ||
        !ConsumeNumber(text, step.settings[step.num_settings])) {
      return false;
    }
    ++step.num_settings;
  }
  SkipSpaces(text);
  return true;
}

std::optional<Formula::Step> ConsumeStep(std::string_view& text,
                                         int num_values) {
  SkipSpaces(text);
  for (const auto& [name, prototype] : kNames) {
    if (text.empty() || text[0] != name[0] ||
        !absl::ConsumePrefix(&text, name)) {
      continue;
    }
    Formula::Step step = prototype;
    if (!ConsumeValue(text, num_values, step.a)) break;
    step.b = step.a;
    if (step.is_binary() && !ConsumeValue(text, num_values, step.b)) break;
    if (!step.is_elementwise() && !ConsumeSettings(text, step)) break;
    if (text.empty() || absl::ConsumePrefix(&text, ";")) return step;
    break;
  }
  return std::nullopt;
}

absl::Status TooManyValues() {
  return Invalid("has more than ", Formula::kMaxValues, " operands and steps");
}

}  // namespace

absl::Status Formula::Parse(const RuleContext& context) {
  if (context.num_operands() > kMaxValues) return TooManyValues();
  for (num_values = 0; num_values < context.num_operands(); ++num_values) {
    sources[num_values] = uint64_t{1} << num_values;
  }
  for (std::string_view text = context.String("steps"); !text.empty();) {
    if (num_values == kMaxValues) return TooManyValues();
    const std::string_view rest = text;
    const std::optional<Step> step = ConsumeStep(text, num_values);
    if (!step || (!step->is_elementwise() &&
                  context.op().batching == Batching::kElementwise)) {
      return Invalid("step '", rest.substr(0, rest.find(';')),
                     "' is not an op that fuses, applied to earlier values");
    }
    steps[num_values] = *step;
    sources[num_values] =
        uint64_t{1} << num_values | sources[step->a] | sources[step->b];
    ++num_values;
  }
  const std::vector<int64_t>& listed = context.Ints("outputs");
  if (std::ssize(listed) != context.num_results()) {
    return Invalid("lists ", listed.size(), " output(s) for ",
                   context.num_results(), " result(s)");
  }
  uint64_t seen = 0;
  for (int i = 0; i < context.num_results(); ++i) {
    const int64_t value = listed[i];
    if (value < context.num_operands() || value >= num_values ||
        (seen >> value & 1) != 0) {
      return Invalid("output ", value, " is not a step, or is listed twice");
    }
    seen |= uint64_t{1} << value;
    outputs[i] = value;
  }
  return absl::OkStatus();
}

absl::Status FormulaTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(ElementwiseTypes(context, Domain::kFloats, false));
  for (int i = 1; i < context.num_results(); ++i) {
    context.result(i) = context.result(0);
  }
  Formula formula;
  return formula.Parse(context);
}

}  // namespace mlrt::internal
