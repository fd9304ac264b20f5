#include "runtime/exec/function_writer.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/base/status.h"
#include "runtime/exec/frame.h"
#include "runtime/exec/site.h"
#include "runtime/exec/steps.h"

namespace mlrt::internal {

Slot FunctionWriter::NewSlot(const Type& type) {
  is_small_.push_back(IsSmallTensor(type));
  linked_.initial_registers.push_back(type.is_scalar() ? Value::Zero(type.dtype)
                                                       : Value());
  return linked_.initial_registers.size() - 1;
}

Slot FunctionWriter::SlotOf(ValueId id) {
  if (slots_[id] == kNoSlot) slots_[id] = NewSlot(function_.type(id));
  return slots_[id];
}

void FunctionWriter::EmitDrop(ValueId id) {
  if (!HoldsScalar(SlotOf(id)))
    Emit({.operation = Operation::kDrop, .a = SlotOf(id)});
}

void FunctionWriter::EmitCopy(Slot to, Slot from, bool is_last_use) {
  if (to == from) return;
  if (HoldsScalar(to)) return EmitScalarCopy(to, from);
  const Operation operation = !is_last_use || HoldsScalar(from)
                                  ? Operation::kCopy
                              : is_small_[to] ? Operation::kSwap
                                              : Operation::kMove;
  Emit({.operation = operation, .dst = to, .a = from});
}

void FunctionWriter::DescribeUses(const std::vector<ValueId>& ids,
                                  const Liveness& liveness, int index,
                                  Detail& detail) {
  absl::flat_hash_map<ValueId, int> mentions;
  detail.operands.resize(ids.size());
  detail.is_last_use.resize(ids.size());
  for (int i = std::ssize(ids) - 1; i >= 0; --i) {
    detail.operands[i] = SlotOf(ids[i]);
    detail.is_last_use[i] =
        liveness.LastUse(ids[i]) == index && ++mentions[ids[i]] == 1;
  }
  for (size_t i = 0; i < std::min<size_t>(ids.size(), 32); ++i) {
    if (detail.is_last_use[i] && mentions[ids[i]] == 1)
      detail.movable |= 1U << i;
  }
}

Detail& FunctionWriter::AddDetail(const Place& place) {
  Detail& detail = linked_.details.emplace_back();
  detail.instruction = &place.instruction;
  detail.serial_loop = serial_loop_;
  DescribeUses(place.instruction.operands, place.liveness, place.index, detail);
  for (ValueId id : place.instruction.results)
    detail.results.push_back(SlotOf(id));
  return detail;
}

Detail& FunctionWriter::EmitStep(const Place& place, Detail::Step step) {
  Detail& detail = AddDetail(place);
  detail.step = step;
  Emit({.operation = Operation::kStep, .detail = LastDetail()});
  return detail;
}

void FunctionWriter::EmitExtraStep(const Instruction& at, Detail::Step step) {
  Detail& detail = linked_.details.emplace_back();
  detail.instruction = &at;
  detail.serial_loop = serial_loop_;
  detail.step = step;
  Emit({.operation = Operation::kStep, .detail = LastDetail()});
}

int FunctionWriter::AddProbe(const Instruction& probed, int operand) {
  if (!linkage_.executable.link_options.has_probes) return kNoProbe;
  std::vector<Probe>& probes = linkage_.executable.probes;
  probes.push_back({&function_, &probed, operand,
                    probed.opcode != Opcode::kOp &&
                        std::ranges::count(function_.body.arguments,
                                           probed.operands[operand]) != 0});
  return static_cast<int>(probes.size()) - 1;
}

void FunctionWriter::EmitProbe(int probe, Detail::Step step, Slot operand) {
  if (probe == kNoProbe) return;
  EmitExtraStep(*linkage_.executable.probes[probe].instruction, step);
  linked_.details.back().index = probe;
  linked_.details.back().operands = {operand};
}

void FunctionWriter::EmitTaps(const Place& place) {
  const Taps* taps = linkage_.executable.link_options.taps;
  if (taps == nullptr || !taps->outputs.contains(&place.instruction)) return;
  for (int output : taps->outputs.at(&place.instruction))
    EmitStep(place, TapStep).index = output;
}

void FunctionWriter::EmitDelivery(const Region& body) {
  const Taps* taps = linkage_.executable.link_options.taps;
  if (taps == nullptr || !taps->bodies.contains(&body)) return;
  EmitExtraStep(*taps->bodies.at(&body), DeliverStep);
  linked_.has_effects = true;
}

Slot FunctionWriter::Selector(const Place& place, ValueId id) {
  if (function_.type(id).is_scalar()) return SlotOf(id);
  const Slot scalar = NewSlot(Type::Scalar(function_.type(id).dtype));
  AddDetail(place);
  Emit({.operation = Operation::kToScalar,
        .dst = scalar,
        .a = SlotOf(id),
        .detail = LastDetail()});
  return scalar;
}

absl::Status FunctionWriter::LayOutFrame() {
  size_t bytes = Frame::BytesBeforeSites(linked_.initial_registers.size());
  for (int index : ops_) {
    Code& code = linked_.code[index];
    code.c = static_cast<int32_t>(bytes);
    linked_.site_offsets.push_back(bytes);
    bytes += Site::BytesFor(linked_.details[code.detail]);
    if (bytes > std::numeric_limits<int32_t>::max()) {
      return Invalid("@", function_.name, " needs a frame of more than 2 GiB");
    }
  }
  linked_.frame_bytes = bytes;
  return absl::OkStatus();
}

}  // namespace mlrt::internal
