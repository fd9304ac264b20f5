#ifndef MLRT_API_STREAMED_OUTPUTS_H_
#define MLRT_API_STREAMED_OUTPUTS_H_

#include <string_view>

#include "runtime/bytecode/module.h"
#include "runtime/link/streamed_outputs.h"

namespace mlrt::internal {

// Finds the outputs that top-level loops collect an element at a time, by
// following each back from the entry function to an empty list.
StreamedOutputs FindStreamedOutputs(const Module& module,
                                    std::string_view entry);

}  // namespace mlrt::internal

#endif  // MLRT_API_STREAMED_OUTPUTS_H_
