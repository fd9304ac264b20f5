// What the linear models and the tree ensembles of ai.onnx.ml share.

#ifndef MLRT_COMPILER_ONNX_SCORES_H_
#define MLRT_COMPILER_ONNX_SCORES_H_

#include "compiler/onnx/node.h"

namespace mlrt::internal::onnx {

// Input 0 as a matrix with a row of features for each sample.
Expr Samples(Node& node, DType dtype);

// Sets a classifier's outputs: the label with the best score, then the scores
// after `post_transform`.
void ReturnClasses(Node& node, Expr labels, Expr scores);

}  // namespace mlrt::internal::onnx

#endif  // MLRT_COMPILER_ONNX_SCORES_H_
