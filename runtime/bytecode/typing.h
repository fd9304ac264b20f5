// The type rules of single instructions.

#ifndef MLRT_RUNTIME_BYTECODE_TYPING_H_
#define MLRT_RUNTIME_BYTECODE_TYPING_H_

#include <vector>

#include "absl/status/statusor.h"
#include "runtime/bytecode/module.h"
#include "runtime/op/rule_context.h"

namespace mlrt::internal {

struct ResultTypes {
  std::vector<Type> types;
  // Why the op must fail if a run reaches it. Its shapes are then unranked.
  absl::Status shape_error;
};

// Works out the result types of `instruction` from the types that `function`
// has for its operands and for the values in its regions. An error means that
// the instruction is malformed. Every ValueId in it must be in range.
absl::StatusOr<ResultTypes> InferResultTypes(const SymbolTable& symbols,
                                             const Function& function,
                                             const Instruction& instruction);

// The same for an op, which names no function and no variable.
absl::StatusOr<ResultTypes> InferResultTypes(const Function& function,
                                             const Instruction& op);

// The region of an op that takes a body, and whose types have been inferred.
Body BodyOf(const Function& function, const Instruction& op);

// What an op's rules know of its operands before the program runs.
std::vector<OperandInfo> DescribeOperands(const Function& function,
                                          const Instruction& instruction);

// How many operands of an `async_while` or a `pmap` are carried values or
// flows. They start at operand 1.
int NumCarried(const Instruction& loop);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BYTECODE_TYPING_H_
