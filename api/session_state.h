#ifndef MLRT_API_SESSION_STATE_H_
#define MLRT_API_SESSION_STATE_H_

#include <list>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "runtime/bytecode/module.h"
#include "runtime/exec/answer.h"

namespace mlrt::internal {

// The variables of a session, which its runs hold one after another.
// Thread-safe.
class SessionState {
 public:
  // A run's place in the queue, from its call until it has ended.
  class Ticket {
   public:
    explicit Ticket(std::shared_ptr<SessionState> session);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // Makes `variables` the session's.
    absl::Status Commit();

    Answer admission;
    std::vector<Value> variables;  // The session's, once `admission` is given.

   private:
    const std::shared_ptr<SessionState> session_;
    std::list<Ticket*>::iterator place_;
  };

  explicit SessionState(const Module& module);

  std::vector<Value> variables() const;

 private:
  void AdmitFirst() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable absl::Mutex mutex_;
  std::vector<Value> variables_ ABSL_GUARDED_BY(mutex_);
  std::list<Ticket*> queue_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mlrt::internal

#endif  // MLRT_API_SESSION_STATE_H_
