#include "runtime/exec/cancel_signal.h"

#include "absl/status/status.h"

namespace mlrt::internal {
namespace {

absl::Status CancelledByCaller() {
  return absl::CancelledError("the run was cancelled");
}

}  // namespace

CancelSignal::Attempts& CancelSignal::attempts() {
  return *attempts_.Get(
      [](const auto&) { return std::make_unique<Attempts>(); });
}

void CancelSignal::Cancel() {
  Attempts& all = attempts();
  absl::MutexLock lock(all.mutex);
  cancelled_ = true;
  for (Attempt* attempt : all.tied) attempt->Stop(CancelledByCaller());
}

CancelSignal::Tie::Tie(CancelSignal& signal, Attempt& attempt)
    : attempts_(signal.attempts()) {
  absl::MutexLock lock(attempts_.mutex);
  entry_ = attempts_.tied.insert(attempts_.tied.end(), &attempt);
  if (signal.cancelled_) attempt.Stop(CancelledByCaller());
}

CancelSignal::Tie::~Tie() {
  absl::MutexLock lock(attempts_.mutex);
  attempts_.tied.erase(entry_);
}

}  // namespace mlrt::internal
