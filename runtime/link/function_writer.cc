#include "runtime/link/function_writer.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/base/status.h"
#include "runtime/link/prepared_op.h"

namespace mlrt::internal {
namespace {

// Whether a dead register may keep any value of this type, unchecked.
bool IsSmallTensor(const Type& type) {
  return type.is_tensor() && type.shape.is_static() &&
         type.shape.num_elements() * SizeOf(type.dtype) <= kLargestCopiedView;
}

}  // namespace

Register FunctionWriter::NewRegister(const Type& type) {
  is_small_.push_back(IsSmallTensor(type));
  linked_.initial_registers.push_back(type.is_scalar() ? Value::Zero(type.dtype)
                                                       : Value());
  return linked_.initial_registers.size() - 1;
}

Register FunctionWriter::RegisterOf(ValueId id) {
  if (registers_[id] == kNoRegister)
    registers_[id] = NewRegister(function_.type(id));
  return registers_[id];
}

void FunctionWriter::EmitDrop(ValueId id) {
  if (!HoldsScalar(RegisterOf(id)))
    Emit({.operation = Operation::kDrop, .a = RegisterOf(id)});
}

void FunctionWriter::EmitCopy(Register to, Register from, bool is_last_use) {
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
    detail.operands[i] = RegisterOf(ids[i]);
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
    detail.results.push_back(RegisterOf(id));
  return detail;
}

Detail& FunctionWriter::EmitHandler(const Place& place, Handler handler) {
  Detail& detail = AddDetail(place);
  detail.handler = handler;
  Emit({.operation = Operation::kHandler, .detail = LastDetail()});
  return detail;
}

void FunctionWriter::EmitExtraHandler(const Instruction& at, Handler handler) {
  Detail& detail = linked_.details.emplace_back();
  detail.instruction = &at;
  detail.serial_loop = serial_loop_;
  detail.handler = handler;
  Emit({.operation = Operation::kHandler, .detail = LastDetail()});
}

int FunctionWriter::AddProbe(const Instruction& probed, int operand) {
  if (!linkage_.program.link_options.has_probes) return kNoProbe;
  std::vector<Probe>& probes = linkage_.program.probes;
  probes.push_back({&function_, &probed, operand,
                    probed.opcode != Opcode::kOp &&
                        std::ranges::count(function_.body.arguments,
                                           probed.operands[operand]) != 0});
  return static_cast<int>(probes.size()) - 1;
}

void FunctionWriter::EmitProbe(int probe, Handler handler, Register operand) {
  if (probe == kNoProbe) return;
  EmitExtraHandler(*linkage_.program.probes[probe].instruction, handler);
  linked_.details.back().index = probe;
  linked_.details.back().operands = {operand};
}

void FunctionWriter::EmitSetAside(const Place& place) {
  const StreamedOutputs* streamed = linkage_.program.link_options.streamed;
  if (streamed == nullptr || !streamed->outputs.contains(&place.instruction))
    return;
  for (int output : streamed->outputs.at(&place.instruction))
    EmitHandler(place, Handler::kSetAside).index = output;
}

void FunctionWriter::EmitDelivery(const Region& body) {
  const StreamedOutputs* streamed = linkage_.program.link_options.streamed;
  if (streamed == nullptr || !streamed->bodies.contains(&body)) return;
  EmitExtraHandler(*streamed->bodies.at(&body), Handler::kDeliver);
  linked_.has_effects = true;
}

Register FunctionWriter::Selector(const Place& place, ValueId id) {
  if (function_.type(id).is_scalar()) return RegisterOf(id);
  const Register scalar = NewRegister(Type::Scalar(function_.type(id).dtype));
  AddDetail(place);
  Emit({.operation = Operation::kToScalar,
        .dst = scalar,
        .a = RegisterOf(id),
        .detail = LastDetail()});
  return scalar;
}

absl::Status FunctionWriter::LayOutFrame() {
  size_t bytes =
      kFrameHeaderBytes + linked_.initial_registers.size() * sizeof(Value);
  for (int index : ops_) {
    Code& code = linked_.code[index];
    code.c = static_cast<int32_t>(bytes);
    linked_.prepared_offsets.push_back(bytes);
    bytes += PreparedOp::BytesFor(linked_.details[code.detail]);
    if (bytes > std::numeric_limits<int32_t>::max()) {
      return Invalid("@", function_.name, " needs a frame of more than 2 GiB");
    }
  }
  linked_.frame_bytes = bytes;
  return absl::OkStatus();
}

}  // namespace mlrt::internal
