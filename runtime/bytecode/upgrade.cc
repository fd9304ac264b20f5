#include "runtime/bytecode/upgrade.h"

#include <cstdint>

#include "runtime/op/seed.h"

namespace mlrt::internal {
namespace {

// The importers gave each random op a `seed`, also where the model had none.
// TensorFlow's then gave 0, and always a constant as the first place. ONNX's
// gave a serial number, and the bits of a double for a real seed.
void DropMadeUpSeed(const Function& function, Instruction& draw) {
  const auto* seed = std::get_if<int64_t>(draw.attributes.Find(kSeedAttribute));
  if (seed == nullptr || !draw.location.starts_with("node '")) return;
  const bool is_from_tensorflow =
      draw.operands.size() > 1 &&
      function.values[draw.operands[1]].is_constant();
  if (is_from_tensorflow ? *seed != 0 : *seed < 1 || *seed > INT32_MAX) return;
  draw.attributes.Set(kNodeAttribute, *seed);
  draw.attributes.Erase(kSeedAttribute);
}

}  // namespace

void UpgradeFromVersion1(Module& module) {
  for (Function& function : module.functions) {
    WalkMutable(function.body, [&](Instruction& instruction) {
      if (instruction.opcode == Opcode::kOp && instruction.op->is_random)
        DropMadeUpSeed(function, instruction);
    });
  }
}

}  // namespace mlrt::internal
