#include "runtime/interpreter/logical_thread.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace mlrt::internal {
namespace {

Trail SerialLoopsOf(const LogicalThread& logical_thread) {
  Trail trail;
  for (Frame* frame = logical_thread.frame; frame != nullptr;
       frame = frame->caller) {
    for (int index = frame->at == nullptr ? -1 : frame->at->serial_loop;
         index >= 0;) {
      const SerialLoop& loop = frame->function.serial_loops[index];
      trail.push_back({&loop.label, static_cast<int64_t>(
                                        (*frame)[loop.counter].scalar_bits())});
      index = loop.outer;
    }
  }
  std::reverse(trail.begin(), trail.end());
  return trail;
}

Trail WholeTrail(const LogicalThread& last) {
  Trail trail = SerialLoopsOf(last);
  for (const LogicalThread* logical_thread = &last;
       logical_thread->fork != nullptr;
       logical_thread = &logical_thread->fork->parent) {
    const Fork& fork = *logical_thread->fork;
    if (fork.label != nullptr)
      trail.insert(trail.begin(), {fork.label, logical_thread->iteration});
    trail.insert(trail.begin(), fork.trail.begin(), fork.trail.end());
  }
  return trail;
}

}  // namespace

Fork::Fork(LogicalThread& parent)
    : parent(parent),
      ordinal(parent.num_forks++),
      depth(parent.depth + 1),
      trail(SerialLoopsOf(parent)) {}

Position LogicalThread::position() const {
  // A logical thread's own code stands at the even numbers, between its forks.
  Position place = {2 * num_forks};
  for (const LogicalThread* logical_thread = this;
       logical_thread->fork != nullptr;
       logical_thread = &logical_thread->fork->parent) {
    place.push_back(logical_thread->iteration);
    place.push_back(2 * logical_thread->fork->ordinal + 1);
  }
  std::reverse(place.begin(), place.end());
  return place;
}

std::string LogicalThread::DescribePlace() const {
  std::string text;
  if (frame != nullptr)
    text = absl::StrCat("in @", frame->function.source->name);
  const Trail trail = WholeTrail(*this);
  for (size_t i = 0; i < trail.size();) {
    const LoopLabel& loop = *trail[i].loop;
    uint64_t iteration = 0;
    do {
      iteration +=
          static_cast<uint64_t>(trail[i].iteration) * trail[i].loop->step;
      ++i;
    } while (i < trail.size() && trail[i].loop->is_within_step);
    absl::StrAppend(&text, text.empty() ? "" : ", ", "iteration ", iteration);
    if (!loop.name.empty()) absl::StrAppend(&text, " of '", loop.name, "'");
  }
  if (at() != nullptr && !at()->instruction->location.empty()) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", "at ",
                    at()->instruction->location);
  }
  return text;
}

const Detail* LogicalThread::at() const {
  return frame != nullptr ? frame->at : forward;
}

}  // namespace mlrt::internal
