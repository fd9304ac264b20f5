#include "runtime/exec/frame.h"

#include <memory>
#include <new>

#include "runtime/exec/site.h"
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
  for (uint32_t offset : function.site_offsets)
    new (&frame->SiteAt(offset)) Site;
  return frame;
}

void Frame::Delete(MemoryBudget* budget) {
  std::destroy(registers() + function.num_fixed_slots,
               registers() + function.initial_registers.size());
  for (uint32_t offset : function.site_offsets) SiteAt(offset).~Site();
  FreeBlock(this, function.frame_bytes, budget);
}

void Frame::Abort() {
  is_aborted_ = true;
  for (Slot slot = function.num_fixed_slots;
       slot < function.initial_registers.size(); ++slot) {
    const Value held = std::move((*this)[slot]);
    if (held.kind() == Value::Kind::kPromise) Cell::Of(held)->Poison();
  }
}

}  // namespace mlrt::internal
