// A *buffer* is a carried tensor that a routine writes in place, such as a
// delay line or a histogram. The routine is still a transaction, as it logs
// what it overwrites.

#ifndef MLRT_RUNTIME_OP_NATIVE_BUFFERS_H_
#define MLRT_RUNTIME_OP_NATIVE_BUFFERS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/op/native/graph.h"

namespace mlrt::internal::native {

class Buffers {
 public:
  // What one op may add to the log, by BytesToLog().
  static constexpr int64_t kMostBytesOfAnOp = 2 << 10;
  static int64_t BytesToLog(int64_t bytes);

  explicit Buffers(Graph& graph) : graph_(graph) {}

  // `cell` holds the address of its elements. Returns its number.
  int Add(Address cell);
  // Gives the buffer a new base, so that no earlier load stands for a later
  // one.
  Id Renew(int buffer);

  // Comes before a store into a buffer.
  void Log(Address at, int64_t bytes);
  // Whether the log has room for one pass through the code so far.
  bool IsLogEnough() const;
  // Whether the routine should pause, as another iteration may fill the log.
  Id IsLogLong();
  // In the workspace, once there is a buffer.
  int64_t log_offset() const { return log_.offset; }
  // After a routine gave up: takes back its stores.
  static void Undo(const std::byte* log);

  // By buffer. A tensor with any other base has been overwritten.
  std::vector<Id> bases;

 private:
  Graph& graph_;
  std::vector<Address> cells_;
  Address log_;
  int64_t bytes_of_a_pass_ = 0;
};

}  // namespace mlrt::internal::native

#endif  // MLRT_RUNTIME_OP_NATIVE_BUFFERS_H_
