// Lists of tensors of one element type.
//
// A function that changes a list does so in place if `list` is its sole owner,
// and copies it first otherwise. While the elements have one shape they are
// packed as the rows of one tensor, so that collecting a loop's outputs costs
// no allocation for each, and stacking them costs nothing.

#ifndef MLRT_RUNTIME_VALUE_LIST_H_
#define MLRT_RUNTIME_VALUE_LIST_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// An empty list. `expected_size` is a hint that saves regrowing it.
absl::StatusOr<Value> NewList(DType dtype, MemoryBudget* budget,
                              int64_t expected_size = 0);

int64_t ListSize(const Value& list);

// An error unless 0 <= index < size.
absl::Status CheckListIndex(int64_t index, int64_t size);

// Returns none for an element that ListResize added and nothing has set.
absl::StatusOr<Value> ListGet(const Value& list, int64_t index,
                              MemoryBudget* budget);
absl::Status ListSet(Value& list, int64_t index, const Value& element,
                     MemoryBudget* budget);
absl::Status ListPush(Value& list, const Value& element, MemoryBudget* budget);
// Pushes each row of `rows`, a tensor of rank 1 or more.
absl::Status ListPushRows(Value& list, const Value& rows, MemoryBudget* budget);
// Pushes each element of the list `other`.
absl::Status ListPushAll(Value& list, const Value& other, MemoryBudget* budget);
// Drops elements from the end, or adds unset ones.
absl::Status ListResize(Value& list, int64_t size, MemoryBudget* budget);

// The elements as the rows of one tensor, if they happen to be stored so and
// there is at least one. Otherwise none.
Value ListPackedRows(const Value& list);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_VALUE_LIST_H_
