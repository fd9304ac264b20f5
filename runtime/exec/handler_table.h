#ifndef MLRT_RUNTIME_EXEC_HANDLER_TABLE_H_
#define MLRT_RUNTIME_EXEC_HANDLER_TABLE_H_

#include "runtime/interpreter/interpreter.h"

namespace mlrt::internal {

// For Extensions::handlers.
const HandlerFunction* HandlerTable();

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_HANDLER_TABLE_H_
