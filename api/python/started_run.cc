#include "api/python/started_run.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "api/python/process.h"

namespace mlrt::python {

Bell::Bell() : file_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

Bell::~Bell() {
  if (file_ >= 0) close(file_);
}

void Bell::Ring(int64_t token) {
  absl::MutexLock lock(mutex_);
  if (tokens_.empty()) eventfd_write(file_, 1);
  tokens_.push_back(token);
}

std::vector<int64_t> Bell::TakeTokens() {
  absl::MutexLock lock(mutex_);
  eventfd_t count = 0;
  eventfd_read(file_, &count);
  return std::exchange(tokens_, {});
}

std::shared_ptr<StartedRun> StartedRun::Start(RunOptions options,
                                              Starter start) {
  auto run = std::make_shared<StartedRun>();
  options.cancellation = run->cancellation_;
  if (options.subscription) {
    options.subscription->on_iteration = [run](const Iteration& iteration) {
      absl::MutexLock lock(run->mutex_);
      if (run->cancellation_.cancelled()) return;
      run->iteration_ = iteration;
      run->RingBells();
    };
  }
  Process::Current().Add(&run->cancellation_);
  absl::Cleanup if_it_throws = [&] {
    Process::Current().Remove(&run->cancellation_);
  };
  start(options, [run](absl::StatusOr<Values> outcome) {
    Process::Current().Remove(&run->cancellation_);
    absl::MutexLock lock(run->mutex_);
    run->outcome_ = std::move(outcome);
    run->has_ended_ = true;
    run->RingBells();
  });
  std::move(if_it_throws).Cancel();
  return run;
}

bool StartedRun::WaitForNews(absl::Duration timeout) {
  absl::MutexLock lock(mutex_);
  return mutex_.AwaitWithTimeout(absl::Condition(this, &StartedRun::HasNews),
                                 timeout);
}

bool StartedRun::RingOnNews(std::shared_ptr<Bell> bell, int64_t token) {
  absl::MutexLock lock(mutex_);
  if (HasNews()) return false;
  bells_.emplace_back(std::move(bell), token);
  return true;
}

void StartedRun::RingBells() {
  for (const auto& [bell, token] : bells_) bell->Ring(token);
  bells_.clear();
}

bool StartedRun::HasIteration() {
  absl::MutexLock lock(mutex_);
  return iteration_.has_value();
}

std::optional<Iteration> StartedRun::TakeIteration() {
  absl::MutexLock lock(mutex_);
  return std::exchange(iteration_, std::nullopt);
}

std::optional<absl::StatusOr<Values>> StartedRun::TakeOutcome() {
  absl::MutexLock lock(mutex_);
  if (iteration_) return std::nullopt;
  return std::exchange(outcome_, std::nullopt);
}

void StartedRun::Cancel() {
  cancellation_.Cancel();
  TakeIteration();
}

void StartedRun::WaitForEnd() {
  absl::MutexLock lock(mutex_, absl::Condition(&has_ended_));
}

}  // namespace mlrt::python
