#ifndef MLRT_RUNTIME_LOOPS_HANDLERS_H_
#define MLRT_RUNTIME_LOOPS_HANDLERS_H_

#include "runtime/interpreter/interpreter.h"

namespace mlrt::internal {

// async_while.cc
bool HandleAsyncWhile(Interpreter& interpreter, Frame& frame,
                      const Detail& detail);
// pmap.cc
bool HandlePmap(Interpreter& interpreter, Frame& frame, const Detail& detail);
bool HandleCollect(Interpreter& interpreter, Frame& frame,
                   const Detail& detail);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LOOPS_HANDLERS_H_
