#include "runtime/loops/collected_lists.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "runtime/base/status.h"
#include "runtime/value/list.h"

namespace mlrt::internal {

void CollectedLists::Start(Lists head, int64_t count, int64_t step,
                           MemoryBudget* budget) {
  count_ = count;
  step_ = step;
  budget_ = budget;
  if (std::ranges::none_of(head, &Value::is_list)) return;
  for (const Value& list : head)
    dtypes_.push_back(list.is_list() ? std::optional(list.dtype())
                                     : std::nullopt);
  const auto has_elements = [](const Value& list) {
    return list.is_list() && ListSize(list) > 0;
  };
  if (count > 1 && count <= kMaxElements / step &&
      std::ranges::none_of(head, has_elements))
    placed_.emplace(head.size());
  absl::MutexLock lock(mutex_);
  for (Value& list : head) head_.push_back({std::move(list)});
}

absl::Status CollectedLists::Push(int flow, CollectedPart& part,
                                  int64_t iteration, const Value& element,
                                  bool is_rows) {
  const int64_t most = is_rows ? step_ : 1;
  const int64_t rows = is_rows ? element.shape()[0] : 1;
  if (placed_ && rows <= most &&
      (part.num_placed == 0 ||
       part.first_placed + part.num_placed == iteration * most) &&
      ListSize(part.list) == 0 &&
      (*placed_)[flow].TryPlace(element, is_rows, iteration * most,
                                count_ * most, budget_)) {
    if (part.num_placed == 0) part.first_placed = iteration * most;
    part.num_placed += rows;
    return absl::OkStatus();
  }
  return (is_rows ? ListPushRows : ListPush)(part.list, element, budget_);
}

absl::Status CollectedLists::Join(int flow, CollectedPart& head,
                                  const CollectedPart& next) {
  if (ListSize(head.list) == 0 &&
      next.first_placed == head.first_placed + head.num_placed) {
    head.num_placed += next.num_placed;
  } else if (next.num_placed > 0) {
    MLRT_RETURN_IF_ERROR((*placed_)[flow].PushOnto(head.list, next.first_placed,
                                                   next.num_placed, budget_));
  }
  return ListPushAll(head.list, next.list, budget_);
}

absl::StatusOr<Value> CollectedLists::Take(int flow) {
  CollectedPart head = std::move(head_[flow]);
  if (head.num_placed == 0) return std::move(head.list);
  MLRT_ASSIGN_OR_RETURN(
      Value list,
      (*placed_)[flow].TakeAsList(head.first_placed, head.num_placed, budget_));
  MLRT_RETURN_IF_ERROR(ListPushAll(list, head.list, budget_));
  return list;
}

absl::Status CollectedLists::Open(Chunk& chunk) {
  if (dtypes_.empty()) return absl::OkStatus();
  chunk.parts.clear();
  {
    absl::MutexLock lock(mutex_);
    chunk.has_head = chunk.begin == head_end_ && !head_.empty();
    if (chunk.has_head) {
      chunk.parts.swap(head_);
      return absl::OkStatus();
    }
  }
  // A chunk's one element is shared, and not copied, if it is large.
  const int64_t size = chunk.end - chunk.begin;
  for (const std::optional<DType>& dtype : dtypes_) {
    Value& list = chunk.parts.emplace_back().list;
    if (!dtype) continue;
    MLRT_ASSIGN_OR_RETURN(list, NewList(*dtype, budget_, size > 1 ? size : 0));
  }
  return absl::OkStatus();
}

absl::Status CollectedLists::Close(Chunk& chunk) {
  if (dtypes_.empty()) return absl::OkStatus();
  Parts head;
  absl::MutexLock lock(mutex_);
  if (chunk.has_head) {
    head.swap(chunk.parts);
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
    // A thread that slept through a copy would be slow to wake.
    mutex_.unlock();
    for (size_t i = 0; status.ok() && i < head.size(); ++i) {
      if (dtypes_[i])
        status = Join(static_cast<int>(i), head[i],
                      std::exchange(next.parts[i], {}));
    }
    mutex_.lock();
  }
  head_.swap(head);
  return status;
}

}  // namespace mlrt::internal
