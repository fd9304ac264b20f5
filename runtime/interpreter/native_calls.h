// How the interpreter hands loops and fused ops to native code, and takes them
// back.

#ifndef MLRT_RUNTIME_INTERPRETER_NATIVE_CALLS_H_
#define MLRT_RUNTIME_INTERPRETER_NATIVE_CALLS_H_

#include <cstdint>

#include "runtime/interpreter/interpreter.h"

namespace mlrt::internal {

enum class NativeOutcome : uint8_t {
  kDone,
  kPushed,  // Done, and so is the code that Detail::push stands for.
  kLeftToInterpreter,
  kAborted,  // As when a function of the Interpreter returns false.
};

// At the top of an iteration, runs as many as it can. Unless it ends the loop,
// it leaves the frame at the top of a later iteration, and sets `wait` to how
// many the interpreter should do before it asks again.
NativeOutcome RunNativeLoop(Interpreter& interpreter, Frame& frame,
                            const Detail& loop, Value& wait);

// In place of the kernel of an op whose results are ready to be filled.
NativeOutcome RunNativeOp(Interpreter& interpreter, Frame& frame,
                          const Detail& op);

// In place of all of an op's call, if it has a routine that takes rows in
// groups. The op is then not prepared for each new number of rows.
NativeOutcome RunNativeRows(Interpreter& interpreter, Frame& frame,
                            const Detail& op);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_INTERPRETER_NATIVE_CALLS_H_
