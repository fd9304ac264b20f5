#ifndef MLRT_RUNTIME_LOOPS_COLLECTED_LISTS_H_
#define MLRT_RUNTIME_LOOPS_COLLECTED_LISTS_H_

#include <cstdint>
#include <map>
#include <optional>

#include "absl/base/thread_annotations.h"
#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "runtime/loops/placed_rows.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// What some neighboring iterations added to one flow: rows that are already in
// their place, and then the elements of a list.
struct CollectedPart {
  Value list;  // None if the flow is not collected.
  int64_t first_placed = 0;
  int64_t num_placed = 0;
};

// Puts the elements that a pmap's chunks collect in order. Thread-safe.
//
// The *head* holds the elements of all iterations up to some point. A chunk
// that starts there adds to the head directly. Any other fills parts of its
// own, which join the head when it gets that far. No chunk waits for another.
class CollectedLists {
 public:
  // A list for each flow that is collected, and none for the others.
  using Lists = absl::InlinedVector<Value, 2>;
  using Parts = absl::InlinedVector<CollectedPart, 2>;

  struct Chunk {
    int64_t begin = 0;
    int64_t end = 0;
    Parts parts;
    bool has_head = false;
  };

  // For `count` iterations, which each stand for `step` of the source's.
  void Start(Lists head, int64_t count, int64_t step, MemoryBudget* budget);

  // Gives the chunk parts to add to, and takes them back.
  absl::Status Open(Chunk& chunk);
  absl::Status Close(Chunk& chunk);

  // Adds `element`, or with `is_rows` its rows, to a chunk's part of `flow`.
  absl::Status Push(int flow, CollectedPart& part, int64_t iteration,
                    const Value& element, bool is_rows);

  // Once every chunk is closed.
  absl::StatusOr<Value> Take(int flow) ABSL_NO_THREAD_SAFETY_ANALYSIS;

 private:
  absl::Status Join(int flow, CollectedPart& head, const CollectedPart& next);

  absl::InlinedVector<std::optional<DType>, 2> dtypes_;
  int64_t count_ = 0;
  int64_t step_ = 1;
  MemoryBudget* budget_ = nullptr;
  // By flow. Empty unless each list starts empty.
  std::optional<absl::FixedArray<PlacedRows, 2>> placed_;

  alignas(kAlignment) absl::Mutex mutex_;
  Parts head_ ABSL_GUARDED_BY(mutex_);  // Empty while a thread adds to it.
  int64_t head_end_ ABSL_GUARDED_BY(mutex_) = 0;
  // By their beginnings.
  std::map<int64_t, Chunk> early_chunks_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LOOPS_COLLECTED_LISTS_H_
