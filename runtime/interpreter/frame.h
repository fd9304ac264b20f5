#ifndef MLRT_RUNTIME_INTERPRETER_FRAME_H_
#define MLRT_RUNTIME_INTERPRETER_FRAME_H_

#include <cstddef>
#include <new>

#include "absl/status/statusor.h"
#include "runtime/link/code.h"
#include "runtime/link/prepared_op.h"
#include "runtime/op/kernel.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// The registers and prepared ops of one activation of a function, in one block.
// A run reuses its frames, so they keep their kernels and small buffers.
class alignas(Value) Frame {
 public:
  static absl::StatusOr<Frame*> New(const LinkedFunction& function,
                                    MemoryBudget* budget);
  void Delete(MemoryBudget* budget);

  Value* registers() { return reinterpret_cast<Value*>(this + 1); }
  Value& operator[](Register reg) { return registers()[reg]; }
  PreparedOp& PreparedOpAt(size_t offset) {
    return *reinterpret_cast<PreparedOp*>(reinterpret_cast<std::byte*>(this) +
                                          offset);
  }

  // Operand `i` of `detail`, moved out if this is its last use.
  Value Take(const Detail& detail, size_t i) {
    return Take((*this)[detail.operands[i]], detail.is_last_use[i]);
  }
  static Value Take(Value& value, bool is_last_use) {
    // A scalar's register must keep its type.
    if (is_last_use && !value.is_scalar()) return std::move(value);
    return value;
  }

  // Gives up on the activation: whoever waits for its promises is told.
  void Abort();
  bool is_aborted() const { return is_aborted_; }

  const LinkedFunction& function;
  Frame* caller =
      nullptr;  // In the same logical thread; or the next idle frame.
  const Detail* at = nullptr;  // Set before anything that may fail or fork.

 private:
  explicit Frame(const LinkedFunction& function) : function(function) {}

  bool is_aborted_ = false;
};
static_assert(sizeof(Frame) == kFrameHeaderBytes);

// A dead register keeps a tensor up to this size for the op that will next
// write to it. Larger ones are freed, so that memory follows what is live.
inline constexpr size_t kLargestKeptTensor = 6 << 10;

// Empties a register whose value is dead, unless its storage is worth keeping.
inline void Recycle(Value& dead) {
  if (!dead.is_counted()) return;
  if (dead.kind() == Value::Kind::kTensor &&
      dead.tensor()->capacity <= kLargestKeptTensor && dead.is_writable()) {
    return;
  }
  dead = Value();
}

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_INTERPRETER_FRAME_H_
