#ifndef MLRT_RUNTIME_NATIVE_LATENCY_H_
#define MLRT_RUNTIME_NATIVE_LATENCY_H_

#include "runtime/op/native/graph.h"

namespace mlrt::internal::native {

// Whether a loop would be faster in vectors of 32 bytes than it is in these of
// 64. Its body is the nodes from `top` on.
//
// Moving lanes across a wider vector takes longer. So a loop that waits for
// such moves, with time to spare for twice the instructions, gains.
bool PrefersNarrowerVectors(const Graph& graph, Id top);

}  // namespace mlrt::internal::native

#endif  // MLRT_RUNTIME_NATIVE_LATENCY_H_
