#include "runtime/interpreter/frame.h"

#include <memory>
#include <new>

#include "runtime/fiber/future.h"

namespace mlrt::internal {

absl::StatusOr<Frame*> Frame::New(const LinkedFunction& function,
                                  MemoryBudget* budget) {
  void* block = AllocateBlock(function.frame_bytes, budget);
  if (block == nullptr) return OutOfMemory(function.frame_bytes, budget);
  auto* frame = new (block) Frame(function);
  Value* next = frame->registers();
  for (const Value& initial : function.initial_registers)
    (new (next++) Value)->Borrow(initial);
  for (uint32_t offset : function.prepared_offsets)
    new (&frame->PreparedOpAt(offset)) PreparedOp;
  return frame;
}

void Frame::Delete(MemoryBudget* budget) {
  std::destroy(registers() + function.num_fixed_slots,
               registers() + function.initial_registers.size());
  for (uint32_t offset : function.prepared_offsets)
    PreparedOpAt(offset).~PreparedOp();
  FreeBlock(this, function.frame_bytes, budget);
}

void Frame::Abort() {
  is_aborted_ = true;
  for (Register reg = function.num_fixed_slots;
       reg < function.initial_registers.size(); ++reg) {
    const Value held = std::move((*this)[reg]);
    if (held.kind() == Value::Kind::kPromise) FutureState::Of(held)->Poison();
  }
}

}  // namespace mlrt::internal
