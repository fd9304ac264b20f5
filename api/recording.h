// Turns what a measured run recorded into its profile and its trace. It is not
// installed.

#ifndef MLRT_API_RECORDING_H_
#define MLRT_API_RECORDING_H_

#include <string>

#include "api/profile.h"
#include "runtime/profile/recorder.h"

namespace mlrt::internal {

Profile ProfileOf(const Recorder& recorder);

// In the JSON form of Chrome's Trace Event format.
std::string TraceOf(const Recorder& recorder);

}  // namespace mlrt::internal

#endif  // MLRT_API_RECORDING_H_
