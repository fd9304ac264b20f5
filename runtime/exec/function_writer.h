#ifndef MLRT_RUNTIME_EXEC_FUNCTION_WRITER_H_
#define MLRT_RUNTIME_EXEC_FUNCTION_WRITER_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "runtime/exec/code_writer.h"
#include "runtime/exec/linkage.h"
#include "runtime/exec/liveness.h"

namespace mlrt::internal {

// Fills in one LinkedFunction for the linker: its slots, details and sites.
class FunctionWriter : protected CodeWriter {
 protected:
  // The instruction that is being linked.
  struct Place {
    const Instruction& instruction;
    const Liveness& liveness;
    int index;

    bool IsLastUseOf(ValueId id) const { return liveness.LastUse(id) == index; }
  };

  FunctionWriter(Linkage& linkage, LinkedFunction& linked)
      : CodeWriter(linked.code),
        linkage_(linkage),
        function_(*linked.source),
        linked_(linked),
        slots_(function_.values.size(), kNoSlot) {}

  Slot NewSlot(const Type& type);
  Slot SlotOf(ValueId id);
  // Has `id` live in the slot of `other`.
  void Alias(ValueId id, ValueId other) { slots_[id] = SlotOf(other); }
  bool HoldsScalar(Slot slot) const {
    return linked_.initial_registers[slot].is_scalar();
  }
  // The slot of a condition, an index or a count, as a scalar.
  Slot Selector(const Place& place, ValueId id);

  void EmitDrop(ValueId id);
  void EmitCopy(Slot to, Slot from, bool is_last_use);
  void EmitWithSite(const Code& op) { ops_.push_back(Emit(op)); }

  void DescribeUses(const std::vector<ValueId>& ids, const Liveness& liveness,
                    int index, Detail& detail);
  Detail& AddDetail(const Place& place);
  uint32_t LastDetail() const { return linked_.details.size() - 1; }
  Detail& EmitStep(const Place& place, Detail::Step step);
  // A step that stands for no instruction of its own, and takes no operand.
  void EmitExtraStep(const Instruction& at, Detail::Step step);

  // These do nothing unless the link options ask for probes or taps.
  int AddProbe(const Instruction& probed, int operand = 0);
  void EmitProbe(int probe, Detail::Step step, Slot operand = 0);
  void EmitTaps(const Place& place);
  void EmitDelivery(const Region& body);

  // Once all code is written, places the sites behind the registers.
  absl::Status LayOutFrame();

  Linkage& linkage_;
  const Function& function_;
  LinkedFunction& linked_;
  int serial_loop_ = -1;  // The one that new details are in.

 private:
  std::vector<Slot> slots_;     // By ValueId.
  std::vector<int> ops_;        // The codes that need a Site.
  std::vector<bool> is_small_;  // By slot.
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_FUNCTION_WRITER_H_
