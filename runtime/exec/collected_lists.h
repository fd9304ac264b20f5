#ifndef MLRT_RUNTIME_EXEC_COLLECTED_LISTS_H_
#define MLRT_RUNTIME_EXEC_COLLECTED_LISTS_H_

#include <cstdint>
#include <map>

#include "absl/base/thread_annotations.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// Puts the elements that a pmap's chunks collect in order. Thread-safe.
//
// The *head* holds the elements of all iterations up to some point. A chunk
// that starts there adds to the head directly. Any other fills lists of its
// own, which join the head when it gets that far. No chunk waits for another,
// and no memory is taken for iterations that have not run.
class CollectedLists {
 public:
  // A list for each flow that is collected, and none for the others.
  using Lists = absl::InlinedVector<Value, 2>;

  struct Chunk {
    int64_t begin = 0;
    int64_t end = 0;
    Lists lists;
    bool has_head = false;
  };

  void Start(Lists head, MemoryBudget* budget);
  // Gives the chunk lists to add to, and takes them back.
  absl::Status Open(Chunk& chunk);
  absl::Status Close(Chunk& chunk);
  // Once every chunk is closed.
  Value Take(int flow) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    return std::move(head_[flow]);
  }

 private:
  absl::InlinedVector<std::optional<DType>, 2> dtypes_;
  MemoryBudget* budget_ = nullptr;

  absl::Mutex mutex_;
  Lists head_ ABSL_GUARDED_BY(mutex_);  // Empty while a thread adds to it.
  int64_t head_end_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<int64_t, Chunk> early_chunks_
      ABSL_GUARDED_BY(mutex_);  // By their beginnings.
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_COLLECTED_LISTS_H_
