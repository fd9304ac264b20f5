#include "runtime/exec/linker.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/typing.h"
#include "runtime/exec/code_writer.h"
#include "runtime/exec/collected_flows.h"
#include "runtime/exec/frame.h"
#include "runtime/exec/linkage.h"
#include "runtime/exec/liveness.h"
#include "runtime/exec/loop_scalars.h"
#include "runtime/exec/packings.h"
#include "runtime/exec/scalar_codes.h"
#include "runtime/exec/site.h"
#include "runtime/exec/steps.h"

namespace mlrt::internal {
namespace {

class FunctionLinker : private CodeWriter {
 public:
  FunctionLinker(Linkage& linkage, LinkedFunction& linked)
      : CodeWriter(linked.code),
        linkage_(linkage),
        function_(*linked.source),
        linked_(linked),
        slots_(function_.values.size(), kNoSlot) {}

  absl::Status Link(Role role) {
    const Region& body = function_.body;
    const auto first_invariant = body.arguments.end() - role.num_invariants;
    for (ValueId id = 0; id < std::ssize(function_.values); ++id) {
      if (function_.values[id].is_constant()) {
        linked_.initial_registers[SlotOf(id)] = function_.values[id].constant;
      }
    }
    std::for_each(first_invariant, body.arguments.end(),
                  [&](ValueId id) { SlotOf(id); });
    linked_.num_fixed_slots = linked_.initial_registers.size();
    for (ValueId id : body.arguments) linked_.parameters.push_back(SlotOf(id));
    if (role.num_flows > 0) PlanCollection(role.num_flows);

    const std::vector<ValueId> owned(body.arguments.begin(), first_invariant);
    const Liveness liveness(function_, body, owned);
    MLRT_RETURN_IF_ERROR(LinkRegion(body, liveness, owned));
    EmitDelivery(body);
    DescribeUses(body.results, liveness, End(body), linked_.results);
    Emit({Operation::kReturn});
    return LayOutFrame();
  }

 private:
  // The instruction that is being linked.
  struct Place {
    const Instruction& instruction;
    const Liveness& liveness;
    int index;

    bool IsLastUseOf(ValueId id) const { return liveness.LastUse(id) == index; }
  };

  static int End(const Region& region) {
    return static_cast<int>(region.instructions.size());
  }

  Slot NewSlot(const Type& type) {
    is_small_.push_back(IsSmallTensor(type));
    linked_.initial_registers.push_back(
        type.is_scalar() ? Value::Zero(type.dtype) : Value());
    return linked_.initial_registers.size() - 1;
  }
  Slot SlotOf(ValueId id) {
    if (slots_[id] == kNoSlot) slots_[id] = NewSlot(function_.type(id));
    return slots_[id];
  }
  bool HoldsScalar(Slot slot) const {
    return linked_.initial_registers[slot].is_scalar();
  }

  void EmitDrop(ValueId id) {
    if (!HoldsScalar(SlotOf(id)))
      Emit({.operation = Operation::kDrop, .a = SlotOf(id)});
  }
  void EmitCopy(Slot to, Slot from, bool is_last_use) {
    if (to == from) return;
    if (HoldsScalar(to)) return EmitScalarCopy(to, from);
    const Operation operation = !is_last_use || HoldsScalar(from)
                                    ? Operation::kCopy
                                : is_small_[to] ? Operation::kSwap
                                                : Operation::kMove;
    Emit({.operation = operation, .dst = to, .a = from});
  }

  void DescribeUses(const std::vector<ValueId>& ids, const Liveness& liveness,
                    int index, Detail& detail) {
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

  Detail& AddDetail(const Place& place) {
    Detail& detail = linked_.details.emplace_back();
    detail.instruction = &place.instruction;
    detail.serial_loop = serial_loop_;
    DescribeUses(place.instruction.operands, place.liveness, place.index,
                 detail);
    for (ValueId id : place.instruction.results)
      detail.results.push_back(SlotOf(id));
    return detail;
  }
  uint32_t LastDetail() const { return linked_.details.size() - 1; }
  Detail& EmitStep(const Place& place, Detail::Step step) {
    Detail& detail = AddDetail(place);
    detail.step = step;
    Emit({.operation = Operation::kStep, .detail = LastDetail()});
    return detail;
  }

  // A step that stands for no instruction of its own, and takes no operand.
  void EmitExtraStep(const Instruction& at, Detail::Step step) {
    linked_.details.push_back(
        {.instruction = &at, .serial_loop = serial_loop_, .step = step});
    Emit({.operation = Operation::kStep, .detail = LastDetail()});
  }

  int AddProbe(const Instruction& probed, int operand = 0) {
    if (!linkage_.executable.link_options.has_probes) return kNoProbe;
    std::vector<Probe>& probes = linkage_.executable.probes;
    probes.push_back({&function_, &probed, operand,
                      probed.opcode != Opcode::kOp &&
                          std::ranges::count(function_.body.arguments,
                                             probed.operands[operand]) != 0});
    return static_cast<int>(probes.size()) - 1;
  }
  void EmitProbe(int probe, Detail::Step step, Slot operand = 0) {
    if (probe == kNoProbe) return;
    EmitExtraStep(*linkage_.executable.probes[probe].instruction, step);
    linked_.details.back().index = probe;
    linked_.details.back().operands = {operand};
  }

  void EmitTaps(const Place& place) {
    const Taps* taps = linkage_.executable.link_options.taps;
    if (taps == nullptr || !taps->outputs.contains(&place.instruction)) return;
    for (int output : taps->outputs.at(&place.instruction))
      EmitStep(place, TapStep).index = output;
  }
  void EmitDelivery(const Region& body) {
    const Taps* taps = linkage_.executable.link_options.taps;
    if (taps == nullptr || !taps->bodies.contains(&body)) return;
    EmitExtraStep(*taps->bodies.at(&body), DeliverStep);
    linked_.has_effects = true;
  }

  // The slot of a condition, an index or a count, as a scalar.
  Slot Selector(const Place& place, ValueId id) {
    if (function_.type(id).is_scalar()) return SlotOf(id);
    const Slot scalar = NewSlot(Type::Scalar(function_.type(id).dtype));
    AddDetail(place);
    Emit({.operation = Operation::kToScalar,
          .dst = scalar,
          .a = SlotOf(id),
          .detail = LastDetail()});
    return scalar;
  }

  void PlanCollection(int num_flows) {
    const auto flows = FindCollectedFlows(function_, num_flows);
    linked_.collected_flows.resize(num_flows);
    for (int i = 0; i < num_flows; ++i) {
      if (!flows[i]) continue;
      linked_.collected_flows[i] = flows[i]->update->op->list_role;
      collected_flow_of_[flows[i]->update] = i;
      left_out_.insert({flows[i]->await, flows[i]->set});
    }
  }

  absl::Status LinkRegion(const Region& region, const Liveness& liveness,
                          const std::vector<ValueId>& owned_on_entry) {
    const auto drop_unused = [&](const std::vector<ValueId>& ids) {
      for (ValueId id : ids) {
        if (liveness.LastUse(id) == Liveness::kUnused) EmitDrop(id);
      }
    };
    drop_unused(owned_on_entry);
    for (int index = 0; index < End(region); ++index) {
      const Instruction& instruction = region.instructions[index];
      if (left_out_.contains(&instruction)) continue;
      MLRT_RETURN_IF_ERROR(LinkInstruction({instruction, liveness, index}));
      drop_unused(instruction.results);
    }
    return absl::OkStatus();
  }

  absl::Status LinkInstruction(const Place& place) {
    const Instruction& instruction = place.instruction;
    switch (instruction.opcode) {
      case Opcode::kOp:
        return LinkOp(place);
      case Opcode::kWhile:
        return LinkWhile(place);
      case Opcode::kIf:
      case Opcode::kCase:
        return LinkBranches(place);
      case Opcode::kCall:
        EmitStep(place, CallStep).callee = Request(instruction);
        break;
      case Opcode::kAsync:
        EmitStep(place, AsyncStep).callee = Request(instruction);
        break;
      case Opcode::kPromise:
        EmitStep(place, PromiseStep);
        break;
      case Opcode::kForward:
        EmitStep(place, ForwardStep);
        break;
      case Opcode::kSet:
        LinkSet(place);
        break;
      case Opcode::kAwait:
      case Opcode::kAwaitAll:
        LinkAwaits(place);
        break;
      case Opcode::kAsyncWhile:
      case Opcode::kPmap:
        LinkParallelLoop(place);
        break;
      case Opcode::kRead:
      case Opcode::kAssign: {
        const int variable = linkage_.symbols.VariableIndex(instruction.target);
        EmitStep(place, VariableStep).index = variable;
        linked_.has_effects |=
            linkage_.executable.variable_is_assigned[variable];
      }
    }
    return absl::OkStatus();
  }

  const LinkedFunction* Request(const Instruction& call, int num_invariants = 0,
                                int num_flows = 0) {
    return linkage_.Request({linkage_.symbols.FunctionIndex(call.target),
                             num_invariants, num_flows});
  }

  absl::Status LinkOp(const Place& place) {
    const Instruction& instruction = place.instruction;
    if (const std::optional<ScalarCode> scalar =
            AsScalarCode(function_, instruction)) {
      LinkScalar(place, *scalar);
      return absl::OkStatus();
    }
    MLRT_ASSIGN_OR_RETURN(
        const ResultTypes types,
        InferResultTypes(linkage_.symbols, function_, instruction));
    EmitTaps(place);
    const int probe = AddProbe(instruction);
    EmitProbe(probe, BeforeOpStep);
    if (!types.shape_error.ok()) {
      EmitStep(place, FailStep).error = types.shape_error;
    } else if (const auto flow = collected_flow_of_.find(&instruction);
               flow != collected_flow_of_.end()) {
      EmitStep(place, CollectStep).index = flow->second;
    } else if (instruction.op->start != nullptr) {
      EmitStep(place, OutsideCallStep);
      linked_.may_wait_outside = true;
      linked_.has_effects |= instruction.op->has_effects;
    } else {
      Detail& detail = AddDetail(place);
      MLRT_ASSIGN_OR_RETURN(detail.packing, linkage_.executable.packings.For(
                                                function_, instruction));
      Code code = {.operation = Operation::kOp,
                   .dst = detail.results.empty() ? 0 : detail.results[0],
                   .detail = LastDetail()};
      const size_t num_operands = detail.operands.size();
      if (detail.results.size() == 1 &&
          (num_operands == 1 || num_operands == 2)) {
        code = {num_operands == 1 ? Operation::kOp1 : Operation::kOp2,
                static_cast<uint16_t>(detail.movable),
                detail.results[0],
                detail.operands.front(),
                detail.operands.back(),
                0,
                LastDetail()};
      }
      if (instruction.op->list_role == ListRole::kPush &&
          detail.is_last_use[0]) {
        code.operation = Operation::kPush;
        Emit(code);
      } else {
        ops_.push_back(Emit(code));
      }
    }
    EmitProbe(probe, AfterOpStep);
    return absl::OkStatus();
  }

  void LinkScalar(const Place& place, const ScalarCode& scalar) {
    Code code = {.operation = scalar.operation,
                 .dst = SlotOf(place.instruction.results[0]),
                 .a = SlotOf(scalar.a),
                 .b = SlotOf(scalar.b)};
    const Value& divisor = function_.values[scalar.b].constant;
    if (code.operation == Operation::kModI64 && !divisor.is_none() &&
        divisor.IntAt(0) > 1) {
      code.operation = Operation::kModI64By;
      code.b = linked_.divisors.size();
      linked_.divisors.emplace_back(divisor.IntAt(0));
    } else if (code.operation == Operation::kModI64 ||
               code.operation == Operation::kDivI64) {
      AddDetail(place);
      code.detail = LastDetail();
      Emit(code);
      return;
    }
    EmitScalar(code);
  }

  void LinkSet(const Place& place) {
    const Detail& detail = AddDetail(place);
    const bool has_value = detail.operands.size() == 2;
    Emit({Operation::kSet, static_cast<uint16_t>(detail.movable), 0,
          detail.operands[0],
          has_value ? detail.operands[1] : NewSlot(Type::None())});
  }

  void LinkAwaits(const Place& place) {
    const std::vector<ValueId>& futures = place.instruction.operands;
    for (int i = 0; i < std::ssize(futures); ++i)
      EmitProbe(AddProbe(place.instruction, i), BeforeAwaitStep,
                SlotOf(futures[i]));
    const Detail& detail = AddDetail(place);
    for (size_t i = 0; i < detail.operands.size(); ++i) {
      const Slot value =
          detail.results.empty() ? NewSlot(Type::None()) : detail.results[i];
      Emit({Operation::kAwait, detail.is_last_use[i], value, detail.operands[i],
            0, 0, LastDetail()});
      if (detail.results.empty())
        Emit({.operation = Operation::kDrop, .a = value});
    }
  }

  void LinkParallelLoop(const Place& place) {
    const Instruction& loop = place.instruction;
    const bool is_pmap = loop.opcode == Opcode::kPmap;
    const int num_carried = NumCarried(loop);
    const Slot first = Selector(place, loop.operands[0]);
    Detail& detail = EmitStep(place, is_pmap ? PmapStep : AsyncWhileStep);
    detail.operands[0] = first;
    detail.index = AddProbe(loop);
    detail.label = std::make_unique<LoopLabel>(LoopLabel::Of(loop));
    detail.callee = Request(loop, std::ssize(loop.operands) - 1 - num_carried,
                            is_pmap ? num_carried : 0);
  }

  absl::Status LinkBranches(const Place& place) {
    const Instruction& instruction = place.instruction;
    std::vector<ValueId> dying;
    for (ValueId id : place.liveness.CapturesAt(place.index)) {
      if (place.IsLastUseOf(id)) dying.push_back(id);
    }
    const Slot selector = Selector(place, instruction.operands[0]);
    const size_t num_branches = instruction.regions.size();
    std::vector<int> entries(num_branches, -1);
    if (instruction.opcode == Opcode::kIf) {
      entries[1] = Emit({.operation = Operation::kJumpUnless, .a = selector});
    } else {
      Emit({.operation = Operation::kSwitch,
            .a = selector,
            .b = static_cast<Slot>(num_branches - 1)});
      for (int& entry : entries) entry = Emit({Operation::kJump});
    }
    std::vector<int> exits;
    for (size_t branch = 0; branch < num_branches; ++branch) {
      if (entries[branch] >= 0) JumpHereFrom(entries[branch]);
      const Region& region = instruction.regions[branch];
      const Liveness liveness(function_, region, dying);
      MLRT_RETURN_IF_ERROR(LinkRegion(region, liveness, dying));
      Detail yields;
      DescribeUses(region.results, liveness, End(region), yields);
      for (size_t i = 0; i < yields.operands.size(); ++i) {
        EmitCopy(SlotOf(instruction.results[i]), yields.operands[i],
                 yields.is_last_use[i]);
      }
      if (branch + 1 < num_branches) exits.push_back(Emit({Operation::kJump}));
    }
    for (int exit : exits) JumpHereFrom(exit);
    return absl::OkStatus();
  }

  absl::Status LinkWhile(const Place& place) {
    const Instruction& loop = place.instruction;
    const Region& body = loop.regions[0];
    const std::vector<ValueId>& captures =
        place.liveness.CapturesAt(place.index);
    const absl::flat_hash_set<ValueId> is_captured(captures.begin(),
                                                   captures.end());
    const Slot first_condition = Selector(place, loop.operands[0]);
    Detail starts;
    DescribeUses(loop.operands, place.liveness, place.index, starts);
    for (size_t i = 1; i < loop.operands.size(); ++i) {
      EmitCopy(
          SlotOf(body.arguments[i]), starts.operands[i],
          starts.is_last_use[i] && !is_captured.contains(loop.operands[i]));
    }
    const Slot counter = SlotOf(body.arguments[0]);
    const int entry =
        Emit({.operation = Operation::kZeroCounter, .dst = counter});
    const int skip =
        Emit({.operation = Operation::kJumpUnless, .a = first_condition});

    const int probe =
        LoopLabel::Of(loop).is_within_step ? kNoProbe : AddProbe(loop);
    EmitProbe(probe, BeforeWhileStep);
    linked_.serial_loops.push_back(
        {LoopLabel::Of(loop), counter, serial_loop_});
    const int outer_loop =
        std::exchange(serial_loop_, std::ssize(linked_.serial_loops) - 1);
    const Liveness liveness(function_, body, body.arguments);
    const int top = Here();
    const LoopScalars scalars = LoopScalars::Plan(function_, body, liveness);
    for (const auto& [next, carried] : scalars.in_place)
      slots_[next] = SlotOf(carried);
    left_out_.insert(scalars.left_out.begin(), scalars.left_out.end());
    const std::optional<ScalarCode>& test = scalars.back_edge;
    MLRT_RETURN_IF_ERROR(LinkRegion(body, liveness, body.arguments));
    const bool is_within_step =
        linked_.serial_loops[serial_loop_].label.is_within_step;
    EmitDelivery(body);
    Code repeat = test ? Code{.operation = test->operation,
                              .a = SlotOf(test->a),
                              .b = SlotOf(test->b)}
                       : Code{.operation = Operation::kRepeatIf,
                              .a = Selector(place, body.results[0])};
    if (!test && std::ranges::count(body.arguments, body.results[0]) != 0) {
      const Slot kept = NewSlot(Type::Scalar(DType::kBool));
      EmitCopy(kept, std::exchange(repeat.a, kept), false);
    }
    EmitNextCarried(body, liveness);
    repeat.dst = counter;
    EmitBackEdge(repeat, entry, top);
    if (!is_within_step) EmitExtraStep(loop, CountIterationsStep);
    EmitProbe(probe, AfterWhileStep, counter);
    serial_loop_ = outer_loop;

    JumpHereFrom(skip);
    for (size_t i = 0; i < loop.results.size(); ++i) {
      const ValueId result = loop.results[i];
      const ValueId carried = body.arguments[i + 1];
      if (function_.type(result).is_scalar() ==
          function_.type(carried).is_scalar()) {
        slots_[result] = SlotOf(carried);
      } else {
        EmitCopy(SlotOf(result), SlotOf(carried), true);
      }
    }
    for (ValueId id : captures) {
      if (place.IsLastUseOf(id)) EmitDrop(id);
    }
    return absl::OkStatus();
  }

  void EmitNextCarried(const Region& body, const Liveness& liveness) {
    Detail yields;
    DescribeUses(body.results, liveness, End(body), yields);
    // A carried value that moves to another place is set aside first, unless it
    // is a scalar that is read before it is replaced. One that also stays where
    // it is must not be moved from.
    absl::flat_hash_map<ValueId, size_t> position_of;
    for (size_t i = 1; i < body.arguments.size(); ++i)
      position_of[body.arguments[i]] = i;
    for (size_t i = 1; i < body.results.size(); ++i) {
      const auto from = position_of.find(body.results[i]);
      if (from == position_of.end() || from->second == i ||
          (from->second > i && HoldsScalar(yields.operands[i]))) {
        continue;
      }
      const bool stays = body.results[from->second] == from->first;
      const Slot aside = NewSlot(function_.type(body.results[i]));
      EmitCopy(aside, std::exchange(yields.operands[i], aside),
               std::exchange(yields.is_last_use[i], true) && !stays);
    }
    for (size_t i = 1; i < body.results.size(); ++i) {
      EmitCopy(SlotOf(body.arguments[i]), yields.operands[i],
               yields.is_last_use[i]);
    }
  }

  absl::Status LayOutFrame() {
    size_t bytes = Frame::BytesBeforeSites(linked_.initial_registers.size());
    for (int index : ops_) {
      Code& code = linked_.code[index];
      code.c = static_cast<int32_t>(bytes);
      linked_.site_offsets.push_back(bytes);
      bytes += Site::BytesFor(linked_.details[code.detail]);
      if (bytes > std::numeric_limits<int32_t>::max()) {
        return Invalid("@", function_.name,
                       " needs a frame of more than 2 GiB");
      }
    }
    linked_.frame_bytes = bytes;
    return absl::OkStatus();
  }

  Linkage& linkage_;
  const Function& function_;
  LinkedFunction& linked_;
  std::vector<Slot> slots_;     // By ValueId.
  std::vector<int> ops_;        // The codes that need a Site.
  std::vector<bool> is_small_;  // By slot.
  int serial_loop_ = -1;
  absl::flat_hash_set<const Instruction*>
      left_out_;  // Another code does their work.
  absl::flat_hash_map<const Instruction*, int> collected_flow_of_;
};

}  // namespace

absl::Status Link(const SymbolTable& symbols, Executable& executable) {
  Linkage linkage(symbols, executable);
  linkage.Request({symbols.FunctionIndex(kEntryFunction)});
  for (size_t i = 0; i < linkage.roles.size(); ++i) {
    MLRT_RETURN_IF_ERROR(FunctionLinker(linkage, executable.functions[i])
                             .Link(linkage.roles[i]));
  }
  return absl::OkStatus();
}

}  // namespace mlrt::internal
