#ifndef MLRT_RUNTIME_LINK_FUNCTION_WRITER_H_
#define MLRT_RUNTIME_LINK_FUNCTION_WRITER_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "runtime/link/code_writer.h"
#include "runtime/link/linkage.h"
#include "runtime/link/liveness.h"

namespace mlrt::internal {

// Fills in one LinkedFunction for the linker: its registers, details and
// prepared ops.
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
        registers_(function_.values.size(), kNoRegister) {}

  Register NewRegister(const Type& type);
  Register RegisterOf(ValueId id);
  // Has `id` live in the register of `other`.
  void Alias(ValueId id, ValueId other) { registers_[id] = RegisterOf(other); }
  bool HoldsScalar(Register reg) const {
    return linked_.initial_registers[reg].is_scalar();
  }
  // The register of a condition, an index or a count, as a scalar.
  Register Selector(const Place& place, ValueId id);

  void EmitDrop(ValueId id);
  void EmitCopy(Register to, Register from, bool is_last_use);
  void EmitPrepared(const Code& op) { ops_.push_back(Emit(op)); }

  void DescribeUses(const std::vector<ValueId>& ids, const Liveness& liveness,
                    int index, Detail& detail);
  Detail& AddDetail(const Place& place);
  uint32_t LastDetail() const { return linked_.details.size() - 1; }
  Detail& EmitHandler(const Place& place, Handler handler);
  // A handler that stands for no instruction of its own, and takes no operand.
  void EmitExtraHandler(const Instruction& at, Handler handler);

  // These do nothing unless the link options ask for probes or streamed
  // outputs.
  int AddProbe(const Instruction& probed, int operand = 0);
  void EmitProbe(int probe, Handler handler, Register operand = 0);
  void EmitSetAside(const Place& place);
  void EmitDelivery(const Region& body);

  // Once all code is written, places the prepared ops behind the registers.
  absl::Status LayOutFrame();

  Linkage& linkage_;
  const Function& function_;
  LinkedFunction& linked_;
  int serial_loop_ = -1;  // The one that new details are in.

 private:
  std::vector<Register> registers_;  // By ValueId.
  std::vector<int> ops_;             // The codes that need a PreparedOp.
  std::vector<bool> is_small_;       // By register.
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LINK_FUNCTION_WRITER_H_
