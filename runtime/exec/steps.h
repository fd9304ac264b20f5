// The instructions that the dispatch loop hands to a function of their own.
// Each returns false if its strand is aborted.

#ifndef MLRT_RUNTIME_EXEC_STEPS_H_
#define MLRT_RUNTIME_EXEC_STEPS_H_

#include "runtime/exec/code.h"

namespace mlrt::internal {

// calls.cc
bool CallStep(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool AsyncStep(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool PromiseStep(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool ForwardStep(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool VariableStep(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool FailStep(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool CountIterationsStep(Interpreter& interpreter, Frame& frame,
                         const Detail& detail);
// async_while.cc
bool AsyncWhileStep(Interpreter& interpreter, Frame& frame,
                    const Detail& detail);
// pmap.cc
bool PmapStep(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool CollectStep(Interpreter& interpreter, Frame& frame, const Detail& detail);
// subscriber.cc
bool TapStep(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool DeliverStep(Interpreter& interpreter, Frame& frame, const Detail& detail);
// meter.cc
bool BeforeOpStep(Interpreter& interpreter, Frame& frame, const Detail& probe);
bool AfterOpStep(Interpreter& interpreter, Frame& frame, const Detail& probe);
bool BeforeWhileStep(Interpreter& interpreter, Frame& frame,
                     const Detail& probe);
bool AfterWhileStep(Interpreter& interpreter, Frame& frame,
                    const Detail& probe);
bool BeforeAwaitStep(Interpreter& interpreter, Frame& frame,
                     const Detail& probe);
// outside_call.cc
bool OutsideCallStep(Interpreter& interpreter, Frame& frame,
                     const Detail& detail);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_STEPS_H_
