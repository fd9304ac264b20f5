#ifndef MLRT_COMPILER_ONNX_EXPANSION_H_
#define MLRT_COMPILER_ONNX_EXPANSION_H_

#include "absl/status/status.h"

namespace mlrt::internal::onnx {

class ModelProto;

// Goes through the model's calls as the import will, but builds nothing. It
// refuses functions that recurse, nest too deeply or expand too far.
absl::Status CheckExpansion(const ModelProto& model);

}  // namespace mlrt::internal::onnx

#endif  // MLRT_COMPILER_ONNX_EXPANSION_H_
