// Indexing that serves both tensors and variables.

#ifndef MLRT_COMPILER_TENSORFLOW_SLICING_H_
#define MLRT_COMPILER_TENSORFLOW_SLICING_H_

#include <string_view>

#include "compiler/tensorflow/node.h"

namespace mlrt::internal::tensorflow {

// What inputs 1 to 3 and the masks of a StridedSlice pick from `x`.
Expr StridedSlice(Node& node, Expr x);
// `x` with `value` in place of that.
Expr UpdateStridedSlice(Node& node, Expr x, Expr value);

// Gives the node the result of a GatherV2.
void GatherAlong(Node& node, Expr x, Expr indices, int64_t axis,
                 int64_t batch_dims);
// What a GatherNd gives.
Expr GatherTuples(Expr x, Expr indices);
// Our scatter_nd, for which `reduction` may also be "sub".
Expr Scatter(Expr x, Expr indices, Expr updates, std::string_view reduction);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_SLICING_H_
