// mlrt-run: runs a model, and prints, saves, checks or times its outputs.

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "api/compiler.h"
#include "api/mlrt.h"
#include "oneapi/tbb/global_control.h"
#include "runtime/base/status.h"
#include "tools/compare.h"
#include "tools/console.h"
#include "tools/flags.h"
#include "tools/interrupts.h"
#include "tools/tensor_files/json.h"
#include "tools/tensor_files/tensor_files.h"
#include "tools/timing.h"

namespace mlrt::tools {
namespace {

using internal::Invalid;
using internal::WithContext;

// All that the command line names, read and checked before anything runs.
struct Job {
  Program program;
  Values inputs;
  Values expected;
};

bool Has(const Values& values, const std::string& name) {
  return std::ranges::count(values, name, &NamedValue::name) > 0;
}

// An --input overrides the file. An optional that neither gives is empty.
absl::StatusOr<Values> ReadInputs(const RunFlags& flags, Ports ports) {
  Values inputs;
  for (const std::string& text : flags.inputs) {
    absl::StatusOr<NamedValue> input = ReadAssignment(text, ports);
    if (!input.ok()) return WithContext(input.status(), "--input");
    if (Has(inputs, input->name))
      return Invalid("--input: '", input->name, "' is given twice");
    inputs.push_back(*std::move(input));
  }
  if (flags.inputs_file) {
    MLRT_ASSIGN_OR_RETURN(Values from_file,
                          ReadValues(*flags.inputs_file, ports));
    for (NamedValue& input : from_file) {
      if (!Has(inputs, input.name)) inputs.push_back(std::move(input));
    }
  }
  for (const Port& port : ports) {
    if (port.is_optional && !Has(inputs, port.name))
      inputs.push_back({port.name, Value()});
  }
  return inputs;
}

absl::StatusOr<Job> ReadJob(const RunFlags& flags) {
  if (flags.save_file) MLRT_RETURN_IF_ERROR(CheckValuesPath(*flags.save_file));
  MLRT_ASSIGN_OR_RETURN(const Program program,
                        LoadModel(flags.model, flags.compile));
  MLRT_ASSIGN_OR_RETURN(Values inputs, ReadInputs(flags, program.inputs()));
  MLRT_RETURN_IF_ERROR(program.CheckInputs(inputs));
  Values expected;
  if (flags.expect_file) {
    MLRT_ASSIGN_OR_RETURN(expected,
                          ReadValues(*flags.expect_file, program.outputs()));
    if (expected.empty())
      return Invalid(*flags.expect_file, " has no values to compare");
  }
  return Job{program, std::move(inputs), std::move(expected)};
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

// Saves or prints the outputs, then compares them.
ExitStatus Deliver(const RunFlags& flags, const Values& outputs,
                   const Values& expected) {
  if (flags.save_file) {
    if (absl::Status saved = WriteValues(*flags.save_file, outputs);
        !saved.ok())
      return Fail(kUnusable, saved);
  } else if (!flags.bench) {
    if (Print(flags.json ? FormatJsonValues(outputs) : Summarize(outputs)) !=
        kSuccess)
      return kUnusable;
  }
  const std::vector<std::string> mismatches =
      FindMismatches(outputs, expected, flags.tolerance);
  for (const std::string& mismatch : mismatches) Tell(mismatch);
  return mismatches.empty() ? kSuccess : kRunFailed;
}

ExitStatus Run(RunFlags flags) {
  const Interrupts interrupts;
  std::vector<std::string> warnings;
  flags.compile.warnings = &warnings;
  const absl::StatusOr<Job> job = ReadJob(flags);
  Warn(warnings);
  if (!job.ok()) return Fail(kUnusable, job.status());

  // oneTBB would stop at the number of CPUs. Its limit counts one caller.
  std::optional<tbb::global_control> parallelism;
  if (flags.runtime.threads)
    parallelism.emplace(tbb::global_control::max_allowed_parallelism,
                        *flags.runtime.threads + 1);
  const Runtime runtime(flags.runtime);
  flags.run.cancellation = interrupts.Defer();
  const auto run = [&] {
    return runtime.Run(job->program, job->inputs, flags.run);
  };

  const absl::StatusOr<Values> outputs = run();
  if (!outputs.ok()) return FailRun(outputs.status());
  const ExitStatus delivered = Deliver(flags, *outputs, job->expected);
  if (flags.run.cancellation->cancelled())
    return FailRun(absl::CancelledError());
  if (delivered != kSuccess || !flags.bench) return delivered;

  const absl::StatusOr<Timing> timing =
      TimeRuns([&] { return run().status(); }, *flags.bench, flags.clients);
  if (!timing.ok()) return FailRun(timing.status());
  return Print(flags.json ? timing->ToJson() : timing->ToText());
}

}  // namespace

}  // namespace mlrt::tools

int main(int argc, char** argv) {
  return mlrt::tools::Run(mlrt::tools::ParseRunFlags(argc, argv));
}
