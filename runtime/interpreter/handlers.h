#ifndef MLRT_RUNTIME_INTERPRETER_HANDLERS_H_
#define MLRT_RUNTIME_INTERPRETER_HANDLERS_H_

#include "runtime/interpreter/interpreter.h"

namespace mlrt::internal {

// calls.cc
bool HandleCall(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool HandleAsync(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool HandlePromise(Interpreter& interpreter, Frame& frame,
                   const Detail& detail);
bool HandleForward(Interpreter& interpreter, Frame& frame,
                   const Detail& detail);
bool HandleVariable(Interpreter& interpreter, Frame& frame,
                    const Detail& detail);
bool HandleFail(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool HandleCountIterations(Interpreter& interpreter, Frame& frame,
                           const Detail& detail);
// outside_call.cc
bool HandleOutsideCall(Interpreter& interpreter, Frame& frame,
                       const Detail& detail);
// streaming.cc
bool HandleSetAside(Interpreter& interpreter, Frame& frame,
                    const Detail& detail);
bool HandleDeliver(Interpreter& interpreter, Frame& frame,
                   const Detail& detail);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_INTERPRETER_HANDLERS_H_
