#include "runtime/interpreter/serial_order.h"

#include <utility>

namespace mlrt::internal {

SerialOrder::Entry::Entry(SerialOrder& order, Fiber& fiber, Position position,
                          Event& event)
    : Waiter([](Waiter* self) { static_cast<Entry*>(self)->Join(); }),
      order_(order),
      fiber_(fiber),
      position_(std::move(position)),
      event_(event) {
  if (!event.AddWaiter(this)) Join();
}

SerialOrder::Entry::~Entry() {
  if (!event_.is_set()) event_.RemoveWaiter(this);  // After a deadlock.
}

void SerialOrder::Entry::Join() {
  absl::MutexLock lock(order_.mutex_);
  order_.line_.emplace(std::move(position_), &fiber_);
}

Fiber* SerialOrder::TakeEarliest() {
  absl::MutexLock lock(mutex_);
  return line_.empty() ? nullptr : line_.extract(line_.begin()).mapped();
}

}  // namespace mlrt::internal
