// What `to_pmap` and `to_async_while` share.

#ifndef MLRT_COMPILER_PASSES_PARALLEL_BODY_H_
#define MLRT_COMPILER_PASSES_PARALLEL_BODY_H_

#include "compiler/passes/rewrite.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// Whether the loop is one that the compiler may run in parallel at all.
bool MayRunInParallel(const Function& function, const Instruction& loop);

// The two ends of a carried value, as a parallel loop's body sees them.
struct Channel {
  // Adds them to the arguments of `body`.
  static Channel Add(Function& function, ValueId carried, Region& body);

  Instruction Await(ValueId carried, const Instruction& loop) const {
    return {.opcode = Opcode::kAwait,
            .operands = {future},
            .results = {carried},
            .location = loop.location};
  }
  Instruction Set(ValueId next, const Instruction& loop) const {
    return {.opcode = Opcode::kSet,
            .operands = {promise, next},
            .location = loop.location};
  }

  ValueId future;
  ValueId promise;
};

// The instruction that runs `body` in place of `loop`. The body becomes a
// function, and its captures become the invariants that follow `operands`.
Instruction MakeParallelLoop(ModuleRewriter& rewriter, const Function& function,
                             Opcode opcode, const Instruction& loop,
                             const Region& body, ValueIds operands);

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_PASSES_PARALLEL_BODY_H_
