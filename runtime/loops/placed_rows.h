#ifndef MLRT_RUNTIME_LOOPS_PLACED_ROWS_H_
#define MLRT_RUNTIME_LOOPS_PLACED_ROWS_H_

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// One tensor for all the rows that a pmap adds to a list, so that each thread
// can put its own where they will stay. Fetching them later from that thread's
// cache could take longer than computing them did.
//
// The first rows to arrive decide the shape of a row. Thread-safe, as long as
// no two threads write the same rows.
class PlacedRows {
 public:
  // Copies `element`, or with `is_rows` its rows, to row `first` of `total`.
  // Returns false if it does not suit.
  bool TryPlace(const Value& element, bool is_rows, int64_t first,
                int64_t total, MemoryBudget* budget);

  // Adds `count` placed rows to `list`, from row `first` on.
  absl::Status PushOnto(Value& list, int64_t first, int64_t count,
                        MemoryBudget* budget) const;

  // A list of those rows, once no more are placed.
  absl::StatusOr<Value> TakeAsList(int64_t first, int64_t count,
                                   MemoryBudget* budget);

 private:
  enum class State : uint8_t { kEmpty, kAllocating, kReady, kUnsuited };

  bool Allocate(DType dtype, const Shape& row, int64_t total,
                MemoryBudget* budget);

  std::atomic<State> state_ = State::kEmpty;
  Value rows_;
  int64_t row_bytes_ = 0;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LOOPS_PLACED_ROWS_H_
