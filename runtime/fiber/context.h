#ifndef MLRT_RUNTIME_FIBER_CONTEXT_H_
#define MLRT_RUNTIME_FIBER_CONTEXT_H_

#include <cstddef>

namespace boost::fibers {
class context;
}  // namespace boost::fibers

namespace mlrt::internal {

// A Boost.Fiber context on a guarded stack. In a process that has
// AddressSanitizer or ThreadSanitizer, it tells them of each switch.
class Context {
 public:
  static constexpr size_t kStackBytes = size_t{512} << 10;
  // Each stack is two mappings, and Linux allows a process 65,530 by default.
  // Past that, the host's own allocations would fail too.
  static int MaxStacksInProcess();
  static int NumStacksInProcess();

  Context() = default;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  // Nothing on the stack is unwound.
  ~Context();

  // The first Enter() will call `entry(argument)`, which may not return.
  // Returns false if the process has no room for the stack.
  bool Open(void (*entry)(void*), void* argument);

  // From a thread's own stack: runs the context until it calls Leave().
  void Enter();
  void Leave();

 private:
  void NoteArrival();
  void FreeFakeStack();

  void* stack_ = nullptr;
  boost::fibers::context* context_ = nullptr;
  boost::fibers::context* host_ = nullptr;  // The thread that entered it.

  // For the sanitizers.
  void* fake_stack_ = nullptr;
  const void* host_stack_ = nullptr;
  size_t host_stack_bytes_ = 0;
  void* tsan_fiber_ = nullptr;
  void* tsan_host_ = nullptr;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_FIBER_CONTEXT_H_
