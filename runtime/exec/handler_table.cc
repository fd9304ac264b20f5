#include "runtime/exec/handler_table.h"

#include <array>

#include "runtime/interpreter/handlers.h"
#include "runtime/loops/handlers.h"
#include "runtime/profile/profiler.h"

namespace mlrt::internal {
namespace {

constexpr HandlerFunction FunctionFor(Handler handler) {
  switch (handler) {
    case Handler::kNone:
      break;
    case Handler::kCall:
      return HandleCall;
    case Handler::kAsync:
      return HandleAsync;
    case Handler::kPromise:
      return HandlePromise;
    case Handler::kForward:
      return HandleForward;
    case Handler::kVariable:
      return HandleVariable;
    case Handler::kFail:
      return HandleFail;
    case Handler::kCountIterations:
      return HandleCountIterations;
    case Handler::kOutsideCall:
      return HandleOutsideCall;
    case Handler::kSetAside:
      return HandleSetAside;
    case Handler::kDeliver:
      return HandleDeliver;
    case Handler::kAsyncWhile:
      return HandleAsyncWhile;
    case Handler::kPmap:
      return HandlePmap;
    case Handler::kCollect:
      return HandleCollect;
    case Handler::kBeforeOp:
      return HandleBeforeOp;
    case Handler::kAfterOp:
      return HandleAfterOp;
    case Handler::kBeforeWhile:
      return HandleBeforeWhile;
    case Handler::kAfterWhile:
      return HandleAfterWhile;
    case Handler::kBeforeAwait:
      return HandleBeforeAwait;
  }
  return nullptr;
}

}  // namespace

const HandlerFunction* HandlerTable() {
  static constexpr auto kTable = [] {
    std::array<HandlerFunction, kNumHandlers> table = {};
    for (int i = 0; i < kNumHandlers; ++i)
      table[i] = FunctionFor(static_cast<Handler>(i));
    return table;
  }();
  return kTable.data();
}

}  // namespace mlrt::internal
