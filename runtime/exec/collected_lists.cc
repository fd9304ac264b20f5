#include "runtime/exec/collected_lists.h"

#include <optional>
#include <utility>

#include "runtime/base/status.h"
#include "runtime/value/list.h"

namespace mlrt::internal {

void CollectedLists::Start(Lists head, MemoryBudget* budget) {
  budget_ = budget;
  if (std::ranges::none_of(head, &Value::is_list)) return;
  for (const Value& list : head)
    dtypes_.push_back(list.is_list() ? std::optional(list.dtype())
                                     : std::nullopt);
  absl::MutexLock lock(mutex_);
  head_ = std::move(head);
}

absl::Status CollectedLists::Open(Chunk& chunk) {
  if (dtypes_.empty()) return absl::OkStatus();
  chunk.lists.clear();
  {
    absl::MutexLock lock(mutex_);
    chunk.has_head = chunk.begin == head_end_ && !head_.empty();
    if (chunk.has_head) {
      chunk.lists.swap(head_);
      return absl::OkStatus();
    }
  }
  // A chunk's one element is shared, and not copied, if it is large.
  const int64_t size = chunk.end - chunk.begin;
  for (const std::optional<DType>& dtype : dtypes_) {
    Value& list = chunk.lists.emplace_back();
    if (!dtype) continue;
    MLRT_ASSIGN_OR_RETURN(list, NewList(*dtype, budget_, size > 1 ? size : 0));
  }
  return absl::OkStatus();
}

absl::Status CollectedLists::Close(Chunk& chunk) {
  if (dtypes_.empty()) return absl::OkStatus();
  Lists head;
  absl::MutexLock lock(mutex_);
  if (chunk.has_head) {
    head.swap(chunk.lists);
    head_end_ = chunk.end;
  } else {
    std::swap(early_chunks_[chunk.begin], chunk);
    // Whoever has the head will find the chunk.
    if (head_.empty()) return absl::OkStatus();
    head.swap(head_);
  }
  absl::Status status;
  while (status.ok() && !early_chunks_.empty() &&
         early_chunks_.begin()->first == head_end_) {
    Chunk next =
        std::move(early_chunks_.extract(early_chunks_.begin()).mapped());
    head_end_ = next.end;
    mutex_.unlock();  // A thread that slept through the copy would be slow to
                      // wake.
    for (size_t i = 0; status.ok() && i < head.size(); ++i) {
      if (dtypes_[i])
        status = ListPushAll(head[i], std::exchange(next.lists[i], Value()),
                             budget_);
    }
    mutex_.lock();
  }
  head_.swap(head);
  return status;
}

}  // namespace mlrt::internal
