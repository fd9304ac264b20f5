#ifndef MLRT_RUNTIME_FIBER_SIMULATOR_H_
#define MLRT_RUNTIME_FIBER_SIMULATOR_H_

#include <cstdint>
#include <initializer_list>

#include "runtime/base/sharing.h"

namespace mlrt::internal {

class Fiber;

// What stands in for the clock and the system's threads when the real scheduler
// runs in a simulation. Each call is for the virtual thread that makes it.
class Simulator : public SharingModel {
 public:
  // Null outside a simulation.
  static Simulator* Current() {
    return static_cast<Simulator*>(SharingModel::Current());
  }

  virtual int64_t Now() = 0;
  // Lets the threads run whose clocks are behind: by more than `slack`, if they
  // are on a fiber.
  virtual void CatchUp(int64_t slack) = 0;
  // Spins until another thread writes the cache line of one of `addresses`, or
  // `until`.
  virtual void AwaitWrite(std::initializer_list<const void*> addresses,
                          int64_t until) = 0;
  // Sleeps until Wake() with the same key, or `until`.
  virtual void Sleep(const void* key, int64_t until) = 0;
  virtual void Wake(const void* key) = 0;

  virtual void OnReady(const Fiber& fiber) = 0;
  // The thread switches to `fiber`, or with null to its own stack.
  virtual void OnSwitch(Fiber* fiber) = 0;

 protected:
  ~Simulator() = default;
};

// Comes before a step whose order among threads matters. In a simulation, the
// virtual threads whose clocks are behind run first. So the caller may hold a
// Mutex, but no other kind of lock.
inline void CatchUp() {
  if (Simulator* simulator = Simulator::Current()) simulator->CatchUp(0);
}

// The same before a mere look at what other threads do. Virtual threads share
// one core's caches, so switching at each look would slow their work down.
inline void CatchUpRoughly() {
  constexpr int64_t kSlackNanos = 100'000;
  if (Simulator* simulator = Simulator::Current())
    simulator->CatchUp(kSlackNanos);
}

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_FIBER_SIMULATOR_H_
