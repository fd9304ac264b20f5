#include "tools/interrupts.h"

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <thread>

#include "tools/console.h"

namespace mlrt::tools {

struct Interrupts::State {
  Cancellation cancellation;
  std::atomic<bool> is_deferred = false;
};

Interrupts::Interrupts() : state_(std::make_shared<State>()) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals, state = state_] {
    int signal = 0;
    while (sigwait(&signals, &signal) == 0) {
      if (!state->is_deferred.exchange(false)) std::_Exit(kInterrupted);
      state->cancellation.Cancel();
    }
  }).detach();
}

Cancellation Interrupts::Defer() const {
  state_->is_deferred = true;
  return state_->cancellation;
}

}  // namespace mlrt::tools
