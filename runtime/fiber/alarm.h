#ifndef MLRT_RUNTIME_FIBER_ALARM_H_
#define MLRT_RUNTIME_FIBER_ALARM_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

namespace mlrt::internal {

// A thread that calls one function whenever it is due. It starts on first use.
// Thread-safe, and the function may destroy the alarm.
class Alarm {
 public:
  explicit Alarm(std::function<void()> ring);
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;
  ~Alarm();

  // Has the function called at `when`, unless a call is due before that.
  void RingBy(int64_t when);

 private:
  struct State;

  const std::shared_ptr<State> state_;
  std::thread thread_;  // Guarded by the state's mutex.
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_FIBER_ALARM_H_
