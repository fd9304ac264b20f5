// A loop or a fused op as machine code, for the shapes that it was made for.

#ifndef MLRT_RUNTIME_NATIVE_ROUTINE_H_
#define MLRT_RUNTIME_NATIVE_ROUTINE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "runtime/native/machine_code.h"
#include "runtime/value/value.h"

namespace mlrt::internal::native {

// How a routine takes or gives one value. Offsets are into the workspace.
struct Port {
  enum class Kind : uint8_t {
    kIgnored,
    kPointer,  // The address of its elements is at `offset`.
    kCopy,     // Its elements are there.
    kCarried,  // The same, and the routine leaves their next values there.
    kBuffer,   // As kPointer, for a carried tensor that it writes in place.
    kList,     // The address for its next row is there. `shape` is a row's.
  };

  // Whether the routine was made for such a value.
  bool Accepts(const Value& value) const {
    return (value.tag() == tag && pinned.is_none()) || AcceptsOther(value);
  }
  bool AcceptsOther(const Value& value) const;

  uint64_t tag = 0;  // Or 0, if none is enough to know the shape.
  Kind kind = Kind::kIgnored;
  DType dtype = {};
  int offset = 0;
  size_t bytes = 0;  // Of `shape`, if that is static.
  // An axis whose length may change, and is at `length_offset`.
  int open_axis = -1;
  int length_offset = 0;
  int rows_per_iteration = 0;  // Of a list.
  Value pinned;  // Integers that decide a shape, and so may not change.
  Shape shape;
};

// The start of the workspace.
struct Control {
  int64_t next;   // The first iteration or row to do, and later the next one.
  int64_t limit;  // The one to stop before.
  // Nanoseconds that the loops within a loop may take before it pauses.
  int64_t fuel;
  int64_t inner_iterations;  // As RunStats counts them.
  int64_t is_paused;         // Otherwise the loop has ended.
};

struct Routine {
  // For an op that takes rows in groups. Exporters slice "to the end" with it.
  static constexpr int64_t kMostRows = INT32_MAX;

  // Without code, it only records that such values were tried.
  std::unique_ptr<MachineCode> code;
  // Of a loop: what it carries, and then what it reads from outside. Of an op:
  // its operands, and then its results.
  std::vector<Port> ports;
  // For an iteration, a group of rows or a whole op.
  double nanos = 0;
  // For an op that takes its rows in groups: how many make one.
  int64_t group_rows = 0;
  int64_t log_offset = 0;  // Of its writes to buffers, if it has any.
};

}  // namespace mlrt::internal::native

#endif  // MLRT_RUNTIME_NATIVE_ROUTINE_H_
