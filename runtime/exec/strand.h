// A *strand* is one line of control in the program's own terms: the entry
// function, a function that `async` started, or one iteration of a parallel
// loop. Strands form a tree, and a strand outlives its children. Which fiber or
// thread runs one is not part of the program's meaning; its place in the tree
// is.

#ifndef MLRT_RUNTIME_EXEC_STRAND_H_
#define MLRT_RUNTIME_EXEC_STRAND_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "runtime/exec/code.h"
#include "runtime/fiber/event.h"
#include "runtime/fiber/future.h"

namespace mlrt::internal {

struct CollectedPart;
class ParallelLoop;
struct Strand;

// A place in program order. Earlier places compare less.
using Position = std::vector<int64_t>;

// The iterations that a strand is in, outermost first.
struct TrailEntry {
  const LoopLabel* loop;
  int64_t iteration;
};
using Trail = absl::InlinedVector<TrailEntry, 2>;

// The point where a strand started a child, or a loop of children.
struct Fork {
  explicit Fork(Strand& parent);

  Strand& parent;
  const int64_t ordinal;  // Among the parent's forks.
  const int depth;
  const Trail trail;  // The parent's serial loops at that point.
  ParallelLoop* loop = nullptr;
  const LoopLabel* label = nullptr;
};

struct Strand {
  Strand() = default;
  explicit Strand(const Fork& fork) : fork(&fork), depth(fork.depth) {}

  Position position() const;
  // "in @FUNCTION, iteration 3 of 'outer', iteration 0 of 'inner', at
  // LOCATION".
  std::string DescribePlace() const;
  // The instruction that it is at, if that is known.
  const Detail* at() const;

  const Fork* const fork = nullptr;
  int64_t iteration = 0;
  int64_t num_forks = 0;
  int depth = 0;  // Of calls and forks.
  Frame* frame = nullptr;
  const Detail* forward = nullptr;  // What it does instead of running a frame.

  // A future that is ready once all earlier effects have happened, or none if
  // they have. Each child with effects takes it over, and hands on a new one.
  Value turn;

  // Counts the unfinished children, and one for the strand itself.
  std::atomic<int> unfinished = 1;
  bool has_children = false;
  Event children_finished;

  CollectedPart* collected = nullptr;  // In a pmap, the chunk's, by flow.
  // For each output, a list of the rows that await the end of the iteration.
  std::vector<Value> undelivered;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_STRAND_H_
