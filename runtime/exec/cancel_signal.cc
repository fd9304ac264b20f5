#include "runtime/exec/cancel_signal.h"

#include "absl/status/status.h"
#include "runtime/exec/run.h"

namespace mlrt::internal {
namespace {

absl::Status CancelledByCaller() {
  return absl::CancelledError("the run was cancelled");
}

}  // namespace

void CancelSignal::Cancel() {
  absl::MutexLock lock(mutex_);
  cancelled_ = true;
  for (Run* run : runs_) run->Stop(CancelledByCaller());
}

bool CancelSignal::cancelled() const {
  absl::MutexLock lock(mutex_);
  return cancelled_;
}

CancelSignal::Tie::Tie(CancelSignal& signal, Run& run) : signal_(signal) {
  absl::MutexLock lock(signal_.mutex_);
  entry_ = signal_.runs_.insert(signal_.runs_.end(), &run);
  if (signal_.cancelled_) run.Stop(CancelledByCaller());
}

CancelSignal::Tie::~Tie() {
  absl::MutexLock lock(signal_.mutex_);
  signal_.runs_.erase(entry_);
}

}  // namespace mlrt::internal
