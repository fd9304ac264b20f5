// What TensorLists, TensorArrays and stacks share. In all three, an element
// that was never set reads as zeros.

#ifndef MLRT_COMPILER_TENSORFLOW_LISTS_H_
#define MLRT_COMPILER_TENSORFLOW_LISTS_H_

#include "absl/functional/function_ref.h"
#include "compiler/tensorflow/node.h"

namespace mlrt::internal::tensorflow {

// The operands `declared` are element shapes, as in Item. They may be absent.
Expr ElementShape(const Node& node, const Shape& shape);
Item NewList(const Node& node, DType dtype, Expr declared);
Item Resize(const Item& list, Expr size);
Expr Length(const Item& list);  // An i64.
Item Unstack(const Node& node, Expr rows, Expr declared);
Expr Stack(const Node& node, const Item& list, Expr declared = {});
Expr Get(const Node& node, const Item& list, Expr index, Expr declared = {});
Expr IsSet(const Item& list, Expr index);
// `element`, in a run that fails unless it fits the list's element shape.
Expr Fitting(const Node& node, const Item& list, Expr element);
// The same for each of `rows`.
Expr FittingRows(const Node& node, Expr declared, Expr rows);
struct SetOptions {
  bool grows = false;  // The list does, if the index is past its end.
  bool once = false;   // The element must be unset.
};
Item Set(const Item& list, Expr index, Expr element, SetOptions options);
Item Push(const Item& list, Expr element);
// The capacity for a list, from a size that is negative if there is none.
Expr Capacity(Expr most);
// `list`, in a run that fails if it is longer than its capacity.
Item WithinCapacity(const Item& list);
// Push(), for an op of the model.
Item PushChecked(const Node& node, const Item& list, Expr element);
// Removes the last element, and returns it.
Expr Pop(const Node& node, Item& list, Expr declared = {});
Expr GatherElements(const Node& node, const Item& list, Expr indices,
                    Expr declared = {});
// Calls `set` for each index and row, in a loop.
Item ScatterElements(
    const Item& list, Expr indices, Expr rows,
    absl::FunctionRef<Item(const Item& list, Expr index, Expr row)> set);
// A loop that replaces `list` with what `step` makes of it, `count` times.
Item ForEach(Expr count, const Item& list,
             absl::FunctionRef<Item(const Item& list, Expr index)> step);
// A list as long as `like`, of what `element` gives for each index at which
// `is_set` holds.
Item MapElements(const Node& node, const Item& like,
                 absl::FunctionRef<Expr(Expr index)> is_set,
                 absl::FunctionRef<Expr(Expr index)> element);
// The elements joined along their first axis, and the length of each. `lengths`
// may have those of the unset ones.
Exprs ConcatElements(const Node& node, const Item& list, Expr declared,
                     Expr lengths);
// `x` cut along its first axis.
Expr SplitRows(Expr x, Expr lengths);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_LISTS_H_
