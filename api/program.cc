#include <algorithm>
#include <memory>
#include <new>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_join.h"
#include "api/access.h"
#include "api/host_op_set.h"
#include "api/mlrt.h"
#include "api/taps.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/reader.h"
#include "runtime/value/list.h"

namespace mlrt {
inline namespace v1 {
namespace {

using internal::Invalid;
using internal::Type;

Port MakePort(const std::string& name, const Type& type) {
  Port port = {.name = name,
               .dtype = static_cast<DType>(type.dtype),
               .is_list = type.kind == Type::Kind::kList,
               .is_optional = type.is_optional || type.is_none(),
               .type = type.ToString()};
  if (type.shape.has_rank() && !type.is_vacant)
    port.shape.emplace(type.shape.begin(), type.shape.end());
  return port;
}

absl::StatusOr<internal::Value> ToArgument(const Value& input,
                                           const Type& expected) {
  const auto mismatch = [&](const auto&... found) {
    return Invalid("expected ", expected, ", found ", found...);
  };
  const auto fits = [&](const internal::Value& tensor) {
    return !expected.is_vacant && tensor.dtype() == expected.dtype &&
           expected.shape.Covers(tensor.shape());
  };
  if (const auto* tensor = std::get_if<Tensor>(&input)) {
    const internal::Value& value = Access::Unwrap(*tensor);
    if (expected.kind != Type::Kind::kTensor || !fits(value))
      return mismatch(Type::Of(value));
    return value;
  }
  if (const auto* elements = std::get_if<List>(&input)) {
    if (expected.kind != Type::Kind::kList) return mismatch("a list");
    MLRT_ASSIGN_OR_RETURN(internal::Value list,
                          internal::NewList(expected.dtype, nullptr));
    for (const Tensor& element : *elements) {
      const internal::Value& value = Access::Unwrap(element);
      if (!fits(value)) return mismatch("a list that holds ", Type::Of(value));
      MLRT_RETURN_IF_ERROR(internal::ListPush(list, value, nullptr));
    }
    return list;
  }
  if (!expected.is_optional && !expected.is_none())
    return mismatch("an empty optional");
  return internal::Value();
}

}  // namespace

absl::StatusOr<Program> Access::MakeProgram(
    internal::Module module, std::shared_ptr<const internal::OpRegistry> ops) {
  auto impl = std::make_shared<Program::Impl>(std::move(ops));
  MLRT_ASSIGN_OR_RETURN(impl->executable,
                        internal::Executable::Load(std::move(module)));
  const internal::Function& entry = *impl->executable->entry().source;
  for (internal::ValueId id : entry.body.arguments) {
    impl->inputs.push_back(MakePort(entry.values[id].name, entry.type(id)));
  }
  for (const auto& result : entry.results)
    impl->outputs.push_back(MakePort(result.name, result.type));
  impl->taps = std::make_shared<const internal::Taps>(
      internal::FindTaps(impl->executable->module));
  for (const auto& [tap, outputs] : impl->taps->outputs) {
    for (int output : outputs) impl->outputs[output].can_stream = true;
  }
  return Program(std::move(impl));
}

absl::Status Access::BindInputs(const Program& program, const Values& inputs,
                                absl::Span<internal::Value> arguments) {
  const std::vector<Port>& ports = program.inputs();
  const internal::Function& entry = *ExecutableOf(program).entry().source;
  absl::InlinedVector<bool, 16> is_given(ports.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = inputs[i].name;
    const size_t index =
        i < ports.size() && ports[i].name == name
            ? i
            : std::ranges::find(ports, name, &Port::name) - ports.begin();
    if (index == ports.size()) {
      const auto format = [](std::string* text, const Port& port) {
        absl::StrAppend(text, "'", port.name, "' (", port.type, ")");
      };
      return Invalid(
          "there is no input '", name, "'; the program takes ",
          ports.empty() ? "none" : absl::StrJoin(ports, ", ", format));
    }
    if (std::exchange(is_given[index], true))
      return Invalid("input '", name, "' is given twice");
    absl::StatusOr<internal::Value> argument =
        ToArgument(inputs[i].value, entry.type(entry.body.arguments[index]));
    if (!argument.ok())
      return internal::WithContext(argument.status(), "input '", name, "'");
    arguments[index] = *std::move(argument);
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!is_given[i] && !ports[i].is_optional) {
      return Invalid("input '", ports[i].name, "' is missing: expected ",
                     ports[i].type);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Program> Program::Load(const std::string& path,
                                      const HostOps& ops) try {
  MLRT_ASSIGN_OR_RETURN(const auto registry, internal::RegistryWith(ops));
  MLRT_ASSIGN_OR_RETURN(internal::Module module,
                        internal::ReadModuleFile(path, *registry));
  absl::StatusOr<Program> program =
      Access::MakeProgram(std::move(module), registry);
  if (!program.ok()) return internal::WithContext(program.status(), path);
  return program;
} catch (const std::bad_alloc&) {
  return internal::NoMemoryForProgram();
}

absl::StatusOr<Program> Program::FromBytes(std::string_view bytes,
                                           const HostOps& ops) try {
  MLRT_ASSIGN_OR_RETURN(const auto registry, internal::RegistryWith(ops));
  // A tensor's bytes are aligned as the weights need.
  MLRT_ASSIGN_OR_RETURN(
      internal::Value copy,
      internal::Value::CopyOf(internal::DType::kU8, {std::ssize(bytes)},
                              bytes.data(), nullptr));
  const auto owner = std::make_shared<const internal::Value>(std::move(copy));
  MLRT_ASSIGN_OR_RETURN(
      internal::Module module,
      internal::ReadModule({owner->data<char>(), bytes.size()}, owner,
                           *registry));
  return Access::MakeProgram(std::move(module), registry);
} catch (const std::bad_alloc&) {
  return internal::NoMemoryForProgram();
}

const std::vector<Port>& Program::inputs() const { return impl_->inputs; }
const std::vector<Port>& Program::outputs() const { return impl_->outputs; }

absl::Status Program::CheckInputs(const Values& inputs) const {
  std::vector<internal::Value> arguments(impl_->inputs.size());
  return Access::BindInputs(*this, inputs, absl::MakeSpan(arguments));
}

}  // namespace v1
}  // namespace mlrt
