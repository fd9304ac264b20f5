#ifndef MLRT_COMPILER_PASSES_COST_H_
#define MLRT_COMPILER_PASSES_COST_H_

#include <vector>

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

 private:
  double OfCallee(const Instruction& call);

  const SymbolTable& symbols_;
  std::vector<double> function_costs_;  // Negative until known.
  int depth_ = 0;
};

// The bytes of a tensor of this type, with a guess for what is unknown.
double GuessBytes(const Type& type);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_PASSES_COST_H_
