#ifndef MLRT_RUNTIME_INTERPRETER_SERIAL_ORDER_H_
#define MLRT_RUNTIME_INTERPRETER_SERIAL_ORDER_H_

#include <map>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "runtime/fiber/event.h"
#include "runtime/fiber/fiber.h"
#include "runtime/interpreter/logical_thread.h"

namespace mlrt::internal {

// At Pace::kOneAtATime an event wakes no fiber. It puts the fiber in this line,
// which stands in program order. Thread-safe.
class SerialOrder {
 public:
  // Joins the line once `event` is set. It lasts for one wait, which must end
  // while no other fiber runs.
  class Entry : private Waiter {
   public:
    Entry(SerialOrder& order, Fiber& fiber, Position position, Event& event);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

   private:
    void Join();

    SerialOrder& order_;
    Fiber& fiber_;
    Position position_;
    Event& event_;
  };

  // Null if the line is empty.
  Fiber* TakeEarliest();

 private:
  absl::Mutex mutex_;
  std::multimap<Position, Fiber*> line_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_INTERPRETER_SERIAL_ORDER_H_
