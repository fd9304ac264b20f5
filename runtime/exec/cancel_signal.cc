#include "runtime/exec/cancel_signal.h"

#include "absl/status/status.h"
#include "runtime/exec/run.h"

namespace mlrt::internal {
namespace {

absl::Status CancelledByCaller() {
  return absl::CancelledError("the run was cancelled");
}

}  // namespace

CancelSignal::Runs& CancelSignal::runs() {
  return *runs_.Get([](const auto&) { return std::make_unique<Runs>(); });
}

void CancelSignal::Cancel() {
  Runs& all = runs();
  absl::MutexLock lock(all.mutex);
  cancelled_ = true;
  for (Run* run : all.tied) run->Stop(CancelledByCaller());
}

CancelSignal::Tie::Tie(CancelSignal& signal, Run& run) : runs_(signal.runs()) {
  absl::MutexLock lock(runs_.mutex);
  entry_ = runs_.tied.insert(runs_.tied.end(), &run);
  if (signal.cancelled_) run.Stop(CancelledByCaller());
}

CancelSignal::Tie::~Tie() {
  absl::MutexLock lock(runs_.mutex);
  runs_.tied.erase(entry_);
}

}  // namespace mlrt::internal
