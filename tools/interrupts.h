#ifndef MLRT_TOOLS_INTERRUPTS_H_
#define MLRT_TOOLS_INTERRUPTS_H_

#include <memory>

#include "api/mlrt.h"

namespace mlrt::tools {

// Takes Ctrl-C on a thread of its own, since a signal handler may not cancel a
// run. At first Ctrl-C ends the process, with kInterrupted.
//
// Make one before any other thread starts: they must inherit its signal mask.
class Interrupts {
 public:
  Interrupts();

  // From now on the first Ctrl-C only cancels the result, so that a run can
  // wind down and a file be finished. A second one still ends the process.
  Cancellation Defer() const;

 private:
  struct State;

  std::shared_ptr<State> state_;  // Shared with the thread, which never ends.
};

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_INTERRUPTS_H_
