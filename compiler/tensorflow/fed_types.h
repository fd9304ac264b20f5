#ifndef MLRT_COMPILER_TENSORFLOW_FED_TYPES_H_
#define MLRT_COMPILER_TENSORFLOW_FED_TYPES_H_

#include "absl/status/statusor.h"
#include "compiler/tensorflow/graph.h"
#include "runtime/value/type.h"

namespace mlrt::internal::tensorflow {

// The type of one output of `node`, which a caller feeds.
//
// A graph does not store the types of its edges, and the op that is cut off is
// often one that mlrt does not know. But the ops that read the edge are known,
// and their attributes say what they take.
absl::StatusOr<Type> FedType(const GraphDef& graph, const NodeDef& node,
                             int output);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_FED_TYPES_H_
