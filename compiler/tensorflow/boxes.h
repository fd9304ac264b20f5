// Optionals, and lists that are elements of lists. TensorFlow 2 saves values in
// them for the gradient of a branch or of a nested loop.
//
// Our lists hold only tensors. So the contents go to the end of a heap, which
// is a resource with a list for one element type. The box that stands for them
// is an i64 vector of their start and their number, and it can only be read.

#ifndef MLRT_COMPILER_TENSORFLOW_BOXES_H_
#define MLRT_COMPILER_TENSORFLOW_BOXES_H_

#include "compiler/tensorflow/node.h"

namespace mlrt::internal::tensorflow {

// Adds the heaps that the import needs to its resources.
void AddHeaps(GraphImporter& importer);

Item EmptyBox(const Node& node);
// A box of one element, which is a tensor or a box.
Item BoxElement(const Node& node, const Item& element);
// A box of the elements of a list. A box stays as it is.
Item BoxList(Node& node, const Item& list);

// Removes the last element and returns it. Without `dtype`, it is a box.
Item PopFromBox(const Node& node, Item& box, std::optional<DType> dtype,
                const Shape& shape);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_BOXES_H_
