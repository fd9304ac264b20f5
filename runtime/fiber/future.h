#ifndef MLRT_RUNTIME_FIBER_FUTURE_H_
#define MLRT_RUNTIME_FIBER_FUTURE_H_

#include <cstdint>

#include "runtime/fiber/event.h"
#include "runtime/fiber/pooled.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// What a promise and its futures share.
//
// Only futures count as references. The promise lets go of the state in the
// very step that sets it, so the last future to read a value always owns it,
// and can update it in place.
struct FutureState : HeapObject, Pooled {
  // Whoever makes a state has its promise, and its one reference.
  FutureState() : HeapObject(&Release) {}

  static FutureState* Of(const Value& future_or_promise) {
    return static_cast<FutureState*>(future_or_promise.object());
  }
  Value AsFuture() { return Value::Adopt(Value::Kind::kFuture, this); }
  Value AsPromise() { return Value::Adopt(Value::Kind::kPromise, this); }

  // Each of these consumes the promise.
  void Set(Value payload);
  void Poison();

  Event ready;
  Value value;
  bool is_poisoned = false;  // Its promise's holder failed or was cancelled.
  uint32_t mark = 0;         // In a trace, where the promise was set.

 private:
  static void Release(HeapObject* object);
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_FIBER_FUTURE_H_
