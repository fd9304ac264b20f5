#ifndef MLRT_RUNTIME_NATIVE_SITE_H_
#define MLRT_RUNTIME_NATIVE_SITE_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "runtime/native/lowering.h"
#include "runtime/native/routine.h"

namespace mlrt::internal::native {

// The routines of one loop or fused op, which all the runs of a program share.
// No thread ever waits for another here: while one makes a routine, the others
// interpret.
class Site {
 public:
  // Making a routine takes about as long as this much interpreting.
  static constexpr int64_t kHotNanos = 100'000;
  // Shapes that change more often have not settled.
  static constexpr int kMostRoutines = 4;

  // The routine for the values that `value_at(port)` gives, or null.
  template <typename ValueAt>
  const Routine* Find(const ValueAt& value_at) const {
    return FindIf([&](const Routine& routine) {
      return Accepts(routine, routine.ports.size(), value_at);
    });
  }
  // The same for an op's routine that takes rows in groups. Its operands, which
  // are the first ports, decide the rest.
  template <typename ValueAt>
  const Routine* FindForRows(size_t num_operands,
                             const ValueAt& value_at) const {
    return FindIf([&](const Routine& routine) {
      return routine.group_rows > 0 && Accepts(routine, num_operands, value_at);
    });
  }

  bool is_full() const {
    return count_.load(std::memory_order_relaxed) == kMostRoutines;
  }

  // Counts time for which there was no routine. Returns whether one is due.
  bool Warm(int64_t nanos) {
    // Threads may lose each other's counts, which only delays the routine.
    const int64_t heat = heat_.load(std::memory_order_relaxed) + nanos;
    heat_.store(heat, std::memory_order_relaxed);
    return heat >= kHotNanos;
  }

  // Gives null if another thread is at it, if the site is full, or if the
  // budget has no time for it yet.
  const Routine* Add(const LoweringRequest& request);

  // Calls of an op to leave to the interpreter, after its routine gave up.
  std::atomic<int32_t> calls_to_rest = 0;

 private:
  template <typename Predicate>
  const Routine* FindIf(const Predicate& suits) const {
    const int count = count_.load(std::memory_order_acquire);
    for (int i = 0; i < count; ++i) {
      if (suits(*routines_[i])) return routines_[i].get();
    }
    return nullptr;
  }
  template <typename ValueAt>
  static bool Accepts(const Routine& routine, size_t num_ports,
                      const ValueAt& value_at) {
    size_t port = 0;
    while (port < num_ports && routine.ports[port].Accepts(value_at(port)))
      ++port;
    return port == num_ports;
  }

  std::array<std::unique_ptr<Routine>, kMostRoutines> routines_;
  std::atomic<int> count_ = 0;
  std::atomic<int64_t> heat_ = 0;
  std::atomic<bool> is_adding_ = false;
};

// For tests and fuzzers, in the whole process: every site is hot at once, and
// loops pass between native code and the interpreter every few iterations.
void SetEagerForTesting(bool is_eager);
bool IsEager();
// How many routines have run to their end since then.
int64_t NumEagerSuccesses();
void NoteEagerSuccess();

}  // namespace mlrt::internal::native

#endif  // MLRT_RUNTIME_NATIVE_SITE_H_
