// The one form of loop that Loop, Scan, SequenceMap and the recurrent ops
// share.

#ifndef MLRT_COMPILER_ONNX_LOOPS_H_
#define MLRT_COMPILER_ONNX_LOOPS_H_

#include "absl/functional/function_ref.h"
#include "compiler/compose/expr.h"
#include "compiler/onnx/node.h"

namespace mlrt::internal::onnx {

struct LoopHeader {
  Expr count;  // An i64 scalar that bounds the iterations. May be absent.
  bool count_is_exact = false;  // Then it may size the lists.
  Expr condition;  // A bool scalar that must hold to begin. May be absent.
  Exprs carried;
};

// What one iteration gives, or the whole loop.
struct LoopResults {
  Expr condition;  // Whether to go on. May be absent.
  Exprs carried;
  Exprs collected;  // Tensors from an iteration, and lists from the loop.
};

// Adds a `while` named after the node. `body` is called once, and must give as
// many carried values as it got. After an error, nothing may have been
// collected.
LoopResults EmitLoop(
    Node& node, const LoopHeader& header,
    absl::FunctionRef<LoopResults(Expr iteration, const Exprs& carried)> body);

// A loop over the rows of `sequences`, which must be equally many.
LoopResults EmitScan(
    Node& node, const Exprs& carried, const Exprs& sequences,
    absl::FunctionRef<LoopResults(const Exprs& carried, const Exprs& rows)>
        body);

}  // namespace mlrt::internal::onnx

#endif  // MLRT_COMPILER_ONNX_LOOPS_H_
