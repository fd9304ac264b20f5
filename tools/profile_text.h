#ifndef MLRT_TOOLS_PROFILE_TEXT_H_
#define MLRT_TOOLS_PROFILE_TEXT_H_

#include <string>

#include "api/profile.h"

namespace mlrt::tools {

// What `mlrt-run --profile` prints: every loop, then the costliest ops.
std::string ProfileAsText(const Profile& profile);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_PROFILE_TEXT_H_
