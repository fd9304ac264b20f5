#include "tools/loaded_model.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "api/tensor_files/tensor_files.h"
#include "oneapi/tbb/global_control.h"
#include "runtime/base/status.h"

namespace mlrt::tools {
namespace {

using internal::Invalid;
using internal::WithContext;

bool Has(const Values& values, const std::string& name) {
  return std::ranges::count(values, name, &NamedValue::name) > 0;
}

// An --input overrides the file. An optional that neither gives is empty.
absl::StatusOr<Values> ReadInputs(const ModelFlags& flags,
                                  const Program& program) {
  std::vector<Port> ports = program.inputs();
  std::ranges::copy(program.overridable_inputs(), std::back_inserter(ports));
  Values inputs;
  for (const std::string& text : flags.inputs) {
    absl::StatusOr<NamedValue> input =
        tensor_files::ReadAssignment(text, ports);
    if (!input.ok()) return WithContext(input.status(), "--input");
    if (Has(inputs, input->name))
      return Invalid("--input: '", input->name, "' is given twice");
    inputs.push_back(*std::move(input));
  }
  if (flags.inputs_file) {
    MLRT_ASSIGN_OR_RETURN(Values from_file,
                          tensor_files::ReadValues(*flags.inputs_file, ports));
    for (NamedValue& input : from_file) {
      if (!Has(inputs, input.name)) inputs.push_back(std::move(input));
    }
  }
  for (const Port& port : program.inputs()) {
    if (port.is_optional && !Has(inputs, port.name))
      inputs.push_back({port.name, Value()});
  }
  return inputs;
}

}  // namespace

absl::StatusOr<LoadedModel> LoadedModel::Read(const ModelFlags& flags) {
  const std::jthread reader =
      tensor_files::PrepareToRead(flags.inputs_file.value_or(""));
  std::vector<std::string> warnings;
  CompileOptions compile = flags.compile;
  compile.warnings = &warnings;
  absl::StatusOr<Program> program = LoadModel(flags.model, compile);
  Warn(warnings);
  if (program.ok() && flags.tuning_file)
    program = program->WithTuning(*flags.tuning_file);
  MLRT_RETURN_IF_ERROR(program.status());
  MLRT_ASSIGN_OR_RETURN(Values inputs, ReadInputs(flags, *program));
  MLRT_RETURN_IF_ERROR(program->CheckInputs(inputs));
  if (flags.runtime.threads) {
    // oneTBB would stop at the number of CPUs. Its limit counts one caller.
    static const tbb::global_control parallelism(
        tbb::global_control::max_allowed_parallelism,
        *flags.runtime.threads + 1);
  }
  return LoadedModel{Runtime(flags.runtime), *std::move(program),
                     std::move(inputs)};
}

ExitStatus FailRun(const absl::Status& error) {
  switch (error.code()) {
    case absl::StatusCode::kCancelled:
      return Fail(kInterrupted, absl::CancelledError("interrupted"));
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kResourceExhausted:
      return Fail(kLimitReached, error);
    case absl::StatusCode::kUnimplemented:
      return Fail(kUnusable, error);
    default:
      return Fail(kRunFailed, error);
  }
}

}  // namespace mlrt::tools
