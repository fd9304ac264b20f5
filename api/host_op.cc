#include "api/host_op.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "api/access.h"
#include "api/callback.h"
#include "api/host_op_set.h"
#include "kernels/builtin_ops.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/module.h"
#include "runtime/op/async_call.h"
#include "runtime/op/rule_context.h"

namespace mlrt {
inline namespace v2 {

struct OpCall::Impl {
  ~Impl() {
    call->Complete(absl::InternalError("the host dropped the call unanswered"));
  }

  std::shared_ptr<internal::AsyncCall> call;
  std::vector<Tensor> inputs;
};

OpCall Access::MakeOpCall(const std::shared_ptr<internal::AsyncCall>& call) {
  auto impl = std::make_shared<OpCall::Impl>();
  impl->call = call;
  for (const internal::Value& operand : call->operands())
    impl->inputs.push_back(Wrap(operand));
  return OpCall(std::move(impl));
}

const std::vector<Tensor>& OpCall::inputs() const { return impl_->inputs; }

void OpCall::Complete(absl::StatusOr<std::vector<Tensor>> outputs) const {
  if (!outputs.ok()) {
    // That code means that the run itself lacks memory or fibers.
    return impl_->call->Complete(
        absl::IsResourceExhausted(outputs.status())
            ? absl::UnavailableError(outputs.status().message())
            : outputs.status());
  }
  std::vector<internal::Value> results;
  results.reserve(outputs->size());
  for (const Tensor& output : *outputs)
    results.push_back(Access::Unwrap(output));
  impl_->call->Complete(std::move(results));
}

void OpCall::OnCancel(std::function<void()> hook) const {
  impl_->call->OnCancel([hook = std::move(hook)] {
    if (hook) internal::CallHostOrLog(hook);
  });
}

}  // namespace v2

namespace internal {
namespace {

constexpr std::string_view kPureMark = "compiled_without_effects";

struct Definition {
  static const Definition& Of(const OpDef& op) {
    return *static_cast<const Definition*>(op.definition);
  }

  HostOp host;
  std::string name;  // With kHostPrefix.
  std::vector<Type> inputs;
  std::vector<Type> outputs;
  std::vector<std::string> input_names;
};

struct HostOpSet {
  std::deque<Definition> definitions;
  OpRegistry registry;
};

absl::Status HostTypes(RuleContext& context) {
  const Definition& op = Definition::Of(context.op());
  if (op.host.has_effects && context.Has(kPureMark))
    return Invalid(
        "the op has effects, but the program was compiled for one that has "
        "none");
  for (int i = 0; i < context.num_operands(); ++i)
    MLRT_RETURN_IF_ERROR(context.ExpectTensor(i, op.inputs[i].dtype));
  for (int i = 0; i < context.num_results(); ++i)
    context.result(i) = op.outputs[i];
  return absl::OkStatus();
}

bool MayBeTheSame(const Shape& a, const Shape& b) {
  return !a.has_rank() || !b.has_rank() ||
         std::ranges::equal(a, b, [](int64_t x, int64_t y) {
           return x == y || x == kUnknownDim || y == kUnknownDim;
         });
}

absl::Status HostShapes(RuleContext& context) {
  const Definition& op = Definition::Of(context.op());
  for (int i = 0; i < context.num_operands(); ++i) {
    if (!MayBeTheSame(op.inputs[i].shape, context.shape(i)))
      return context.Expect(false, i, op.inputs[i].ToString());
  }
  for (int i = 0; i < context.num_results(); ++i)
    context.result(i).shape = op.outputs[i].shape;
  return absl::OkStatus();
}

void StartHostOp(const std::shared_ptr<AsyncCall>& call) {
  // This copy keeps an exception from reading as a call that was dropped.
  const OpCall kept = Access::MakeOpCall(call);
  const absl::Status status =
      CallHost([&] { Definition::Of(call->op()).host.start(kept); });
  if (!status.ok()) call->Complete(status);
}

absl::StatusOr<std::vector<Type>> ToTypes(
    const std::vector<TensorType>& given) {
  std::vector<Type> types;
  for (const auto& [dtype, dims] : given) {
    if (static_cast<int>(dtype) >= kNumDTypes)
      return Invalid("there is no element type number ",
                     static_cast<int>(dtype));
    Type& type = types.emplace_back(Type::Scalar(static_cast<DType>(dtype)));
    if (!dims) {
      type = type.Widest();
      continue;
    }
    MLRT_RETURN_IF_ERROR(CheckRank(std::ssize(*dims)));
    for (int64_t dim : *dims) {
      if (dim < kUnknownDim) return Invalid("a dimension is ", dim);
      type.shape.push_back(dim);
    }
    if (!type.shape.is_within_limit()) return TooManyElements(type.shape);
  }
  return types;
}

absl::Status Add(const HostOp& op, HostOpSet& set) {
  const auto is_word = [](char c) {
    return absl::ascii_isalnum(c) || c == '_';
  };
  if (op.name.empty() || !absl::ascii_isalpha(op.name[0]) ||
      !std::ranges::all_of(op.name, is_word))
    return Invalid("a name is a letter, and then letters, digits and '_'");
  if (set.registry.FindHostOp(op.name) != nullptr)
    return Invalid("the name is taken");
  if (!op.start) return Invalid("it has no start function");
  if (op.outputs.empty() && !op.has_effects)
    return Invalid("it needs outputs or effects");

  Definition& definition = set.definitions.emplace_back(op);
  definition.name = absl::StrCat(kHostPrefix, op.name);
  MLRT_ASSIGN_OR_RETURN(definition.inputs, ToTypes(op.inputs));
  MLRT_ASSIGN_OR_RETURN(definition.outputs, ToTypes(op.outputs));
  for (size_t i = 0; i < op.inputs.size(); ++i)
    definition.input_names.push_back(absl::StrCat("input", i));
  set.registry.Add({
      .name = definition.name,
      .operands = {definition.input_names.begin(),
                   definition.input_names.end()},
      .num_results = static_cast<int>(op.outputs.size()),
      .attributes = {AttributeSpec::Optional(kPureMark, AttributeKind::kInt)},
      .types = HostTypes,
      .shapes = HostShapes,
      .start = StartHostOp,
      .has_effects = op.has_effects,
      .definition = &definition,
  });
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const OpRegistry>> RegistryWith(
    const HostOps& ops) {
  if (ops.empty()) {
    return std::shared_ptr<const OpRegistry>(std::shared_ptr<void>(),
                                             &BuiltinOps());
  }
  const auto set = std::make_shared<HostOpSet>();
  for (const auto& [name, op] : BuiltinOps().ops()) set->registry.Add(op);
  for (const HostOp& op : ops)
    MLRT_RETURN_IF_ERROR(WithContext(Add(op, *set), "host op '", op.name, "'"));
  return std::shared_ptr<const OpRegistry>(set, &set->registry);
}

void MarkPureHostCalls(Module& module) {
  for (Function& function : module.functions) {
    WalkMutable(function.body, [](Instruction& call) {
      if (call.opcode == Opcode::kOp && call.op->definition != nullptr &&
          !call.op->has_effects)
        call.attributes.Set(kPureMark, int64_t{1});
    });
  }
}

}  // namespace internal
}  // namespace mlrt
