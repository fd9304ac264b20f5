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
Item Set(const Item& list, Expr index, Expr element, bool grows);
Item Push(const Item& list, Expr element);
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
// A list as long as `like`, of what `element` gives for each index.
Item MapElements(const Node& node, const Item& like,
                 absl::FunctionRef<Expr(Expr index)> element);
// The elements joined along their first axis.
Expr ConcatElements(const Node& node, const Item& list, Expr declared = {});

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_LISTS_H_
