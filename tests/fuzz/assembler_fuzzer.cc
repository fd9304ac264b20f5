// Assembles .mlasm text, and runs it with and without the passes.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/log/check.h"
#include "compiler/passes/explain.h"
#include "compiler/passes/pipeline.h"
#include "compiler/text/parser.h"
#include "compiler/text/printer.h"
#include "kernels/builtin_ops.h"
#include "tests/fuzz/module_mutator.h"
#include "tests/fuzz/program_checks.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace mlrt::internal {
namespace {

absl::StatusOr<Module> Parse(const uint8_t* data, size_t size) {
  return ParseModule({reinterpret_cast<const char*>(data), size}, "fuzz",
                     BuiltinOps());
}

// Whether the passes may change how it rounds, and so all that follows.
bool MayRound(const Module& module) {
  constexpr std::string_view kOps[] = {"reduce_sum",    "reduce_mean", "pow",
                                       "reduce_prod",   "matmul",      "conv",
                                       "conv_transpose"};
  bool may_round = false;
  for (const Function& function : module.functions) {
    Walk(function.body, [&](const Instruction& instruction) {
      may_round |= std::ranges::count(kOps, instruction.name()) != 0 &&
                   IsFloat(function.type(instruction.results[0]).dtype);
    });
  }
  return may_round;
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  MadeUp made_up(seed);
  if (made_up.OneIn(4)) return LLVMFuzzerMutate(data, size, max_size);
  if (const absl::StatusOr<Module> module = Parse(data, size); module.ok()) {
    const std::string text =
        PrintModule(Mutate(*module, made_up), {.locations = false});
    if (text.size() <= max_size)
      return text.copy(reinterpret_cast<char*>(data), max_size);
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  absl::StatusOr<Module> module = Parse(data, size);
  if (!module.ok()) return 0;
  CheckTextKeepsBytes(*module);
  const bool may_round = MayRound(*module);
  const std::optional<Outcome> plain = CheckRuns(*module);

  NameLoops(*module);
  PassContext context = {
      .module = *module, .ops = BuiltinOps(), .ignore_costs = size % 4 != 0};
  CHECK_OK(Optimize(context));
  SummarizeLoops(context);
  const std::optional<Outcome> optimized = CheckRuns(*std::move(module));

  // The passes may drop an error, but may not add one.
  if (may_round || !plain || !plain->ok() || !optimized) return 0;
  CHECK_OK(*optimized);
  CHECK(SameNumbers(**plain, **optimized));
  return 0;
}

}  // namespace mlrt::internal
