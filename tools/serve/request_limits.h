#ifndef MLRT_TOOLS_SERVE_REQUEST_LIMITS_H_
#define MLRT_TOOLS_SERVE_REQUEST_LIMITS_H_

#include <cstddef>
#include <variant>

#include "tools/serve/protocol.h"

namespace mlrt::serve {

// Of what responses repeat: a request's id, and its model's name and version.
inline constexpr size_t kLongestName = 1024;

// What a decoded request holds, which may be several times its message.
inline size_t InputBytes(const InferRequest& request) {
  size_t bytes = 0;
  for (const NamedValue& input : request.inputs)
    bytes += std::get<Tensor>(input.value).num_bytes();
  return bytes;
}

}  // namespace mlrt::serve

#endif  // MLRT_TOOLS_SERVE_REQUEST_LIMITS_H_
