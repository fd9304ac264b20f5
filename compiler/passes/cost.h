#ifndef MLRT_COMPILER_PASSES_COST_H_
#define MLRT_COMPILER_PASSES_COST_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "compiler/passes/analysis.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// Guesses how many nanoseconds code takes. The guesses decide only what form
// code gets; whether it then overlaps is decided by measuring, as it runs.
class CostModel {
 public:
  explicit CostModel(const SymbolTable& symbols) : symbols_(symbols) {}

  double Of(const Function& function, const Instruction& instruction);
  double Of(const Function& function, const Region& region);

  // For a function that is not in the module yet.
  void Record(const std::string& function, double cost) {
    function_costs_[function] = cost;
  }

 private:
  double OfCallee(const Instruction& call);

  const SymbolTable& symbols_;
  absl::flat_hash_map<std::string, double> function_costs_;
  int depth_ = 0;
};

// The bytes of a tensor of this type, with a guess for what is unknown.
double GuessBytes(const Type& type);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_PASSES_COST_H_
