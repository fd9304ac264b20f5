#include "api/session_state.h"

#include <memory>
#include <utility>
#include <vector>

#include "runtime/base/status.h"

namespace mlrt::internal {

SessionState::SessionState(const Module& module) {
  for (const Variable& variable : module.variables)
    variables_.push_back(variable.initial);
}

std::vector<Value> SessionState::variables() const {
  absl::MutexLock lock(mutex_);
  return variables_;
}

void SessionState::AdmitFirst() {
  queue_.front()->variables = variables_;
  queue_.front()->admission.Give(std::vector<Value>());
}

SessionState::Ticket::Ticket(std::shared_ptr<SessionState> session)
    : session_(std::move(session)) {
  absl::MutexLock lock(session_->mutex_);
  place_ = session_->queue_.insert(session_->queue_.end(), this);
  if (session_->queue_.size() == 1) session_->AdmitFirst();
}

SessionState::Ticket::~Ticket() {
  absl::MutexLock lock(session_->mutex_);
  const bool was_first = place_ == session_->queue_.begin();
  session_->queue_.erase(place_);
  if (was_first && !session_->queue_.empty()) session_->AdmitFirst();
}

absl::Status SessionState::Ticket::Commit() {
  const std::vector<Value> before = session_->variables();
  // A variable must not keep pointing into memory that the host only lent.
  for (size_t i = 0; i < variables.size(); ++i) {
    if (variables[i].is_external() &&
        variables[i].object() != before[i].object())
      MLRT_RETURN_IF_ERROR(variables[i].MakeWritable(nullptr));
  }
  absl::MutexLock lock(session_->mutex_);
  session_->variables_ = std::move(variables);
  return absl::OkStatus();
}

}  // namespace mlrt::internal
