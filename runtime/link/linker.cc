#include "runtime/link/linker.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/typing.h"
#include "runtime/link/collected_flows.h"
#include "runtime/link/function_writer.h"
#include "runtime/link/linkage.h"
#include "runtime/link/liveness.h"
#include "runtime/link/loop_scalars.h"
#include "runtime/link/packings.h"
#include "runtime/link/scalar_codes.h"
#include "runtime/native/candidates.h"
#include "runtime/native/site.h"

namespace mlrt::internal {
namespace {

// Decides what each instruction of one function becomes.
class FunctionLinker : private FunctionWriter {
 public:
  FunctionLinker(Linkage& linkage, LinkedFunction& linked)
      : FunctionWriter(linkage, linked) {}

  absl::Status Link(Role role) {
    const Region& body = function_.body;
    const auto first_invariant = body.arguments.end() - role.num_invariants;
    for (ValueId id = 0; id < std::ssize(function_.values); ++id) {
      if (function_.values[id].is_constant()) {
        linked_.initial_registers[RegisterOf(id)] =
            function_.values[id].constant;
      }
    }
    std::for_each(first_invariant, body.arguments.end(),
                  [&](ValueId id) { RegisterOf(id); });
    linked_.num_fixed_slots = linked_.initial_registers.size();
    for (ValueId id : body.arguments)
      linked_.parameters.push_back(RegisterOf(id));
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
  static int End(const Region& region) {
    return static_cast<int>(region.instructions.size());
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
        EmitHandler(place, Handler::kCall).callee = Request(instruction);
        break;
      case Opcode::kAsync:
        EmitHandler(place, Handler::kAsync).callee = Request(instruction);
        break;
      case Opcode::kPromise:
        EmitHandler(place, Handler::kPromise);
        break;
      case Opcode::kForward:
        EmitHandler(place, Handler::kForward);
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
        EmitHandler(place, Handler::kVariable).index = variable;
        linked_.has_effects |= linkage_.program.variable_is_assigned[variable];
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
    EmitSetAside(place);
    const int probe = AddProbe(instruction);
    EmitProbe(probe, Handler::kBeforeOp);
    if (!types.shape_error.ok()) {
      EmitHandler(place, Handler::kFail).error = types.shape_error;
    } else if (const auto flow = collected_flow_of_.find(&instruction);
               flow != collected_flow_of_.end()) {
      EmitHandler(place, Handler::kCollect).index = flow->second;
    } else if (instruction.op->start != nullptr) {
      EmitHandler(place, Handler::kOutsideCall);
      linked_.may_wait_outside = true;
      linked_.has_effects |= instruction.op->has_effects;
    } else {
      Detail& detail = AddDetail(place);
      if (instruction.op->takes_body)
        detail.body = std::make_unique<Body>(BodyOf(function_, instruction));
      detail.packings = linkage_.program.packings.For(instruction);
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
      if (instruction.op->takes_body &&
          native::CheckCandidate(function_, instruction).ok()) {
        detail.native = std::make_shared<native::Site>();
        code.operation = Operation::kNativeOp;
      }
      if (instruction.op->list_role == ListRole::kPushRows)
        NotePushAfterNativeOp(detail);
      if (instruction.op->list_role == ListRole::kPush &&
          detail.is_last_use[0]) {
        code.operation = Operation::kPush;
        Emit(code);
      } else {
        EmitPrepared(code);
      }
    }
    EmitProbe(probe, Handler::kAfterOp);
    return absl::OkStatus();
  }

  // Native code can then write those rows straight into the list.
  void NotePushAfterNativeOp(const Detail& push) {
    if (linked_.code.empty() ||
        linked_.code.back().operation != Operation::kNativeOp)
      return;
    Detail& op = linked_.details[linked_.code.back().detail];
    if (op.instruction + 1 == push.instruction && op.results.size() == 1 &&
        op.results[0] == push.operands[1] && push.is_last_use[0] &&
        push.is_last_use[1])
      op.push = static_cast<int>(LastDetail());
  }

  void LinkScalar(const Place& place, const ScalarCode& scalar) {
    Code code = {.operation = scalar.operation,
                 .dst = RegisterOf(place.instruction.results[0]),
                 .a = RegisterOf(scalar.a),
                 .b = RegisterOf(scalar.b)};
    if (code.operation == Operation::kModI64 ||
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
          has_value ? detail.operands[1] : NewRegister(Type::None())});
  }

  void LinkAwaits(const Place& place) {
    const std::vector<ValueId>& futures = place.instruction.operands;
    for (int i = 0; i < std::ssize(futures); ++i)
      EmitProbe(AddProbe(place.instruction, i), Handler::kBeforeAwait,
                RegisterOf(futures[i]));
    const Detail& detail = AddDetail(place);
    for (size_t i = 0; i < detail.operands.size(); ++i) {
      const Register value = detail.results.empty() ? NewRegister(Type::None())
                                                    : detail.results[i];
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
    const Register first = Selector(place, loop.operands[0]);
    Detail& detail =
        EmitHandler(place, is_pmap ? Handler::kPmap : Handler::kAsyncWhile);
    detail.operands[0] = first;
    detail.index = AddProbe(loop);
    detail.label = std::make_unique<LoopLabel>(LoopLabel::Of(loop));
    detail.callee = Request(loop, std::ssize(loop.operands) - 1 - num_carried,
                            is_pmap ? num_carried : 0);
  }

  absl::Status LinkBranches(const Place& place) {
    const Instruction& instruction = place.instruction;
    // Each branch drops what dies in it. Among many branches, that code would
    // grow with the square of their number, so it follows them all instead.
    constexpr size_t kMostDroppingBranches = 64;
    const bool are_few = instruction.regions.size() <= kMostDroppingBranches;
    std::vector<ValueId> dying;
    std::vector<ValueId> dying_afterward;
    for (ValueId id : place.liveness.CapturesAt(place.index)) {
      if (!place.IsLastUseOf(id)) continue;
      (are_few || function_.type(id).is_promise() ? dying : dying_afterward)
          .push_back(id);
    }
    const Register selector = Selector(place, instruction.operands[0]);
    const size_t num_branches = instruction.regions.size();
    std::vector<int> entries(num_branches, -1);
    if (instruction.opcode == Opcode::kIf) {
      entries[1] = Emit({.operation = Operation::kJumpUnless, .a = selector});
    } else {
      Emit({.operation = Operation::kSwitch,
            .a = selector,
            .b = static_cast<Register>(num_branches - 1)});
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
        EmitCopy(RegisterOf(instruction.results[i]), yields.operands[i],
                 yields.is_last_use[i]);
      }
      if (branch + 1 < num_branches) exits.push_back(Emit({Operation::kJump}));
    }
    for (int exit : exits) JumpHereFrom(exit);
    for (ValueId id : dying_afterward) EmitDrop(id);
    return absl::OkStatus();
  }

  absl::Status LinkWhile(const Place& place) {
    const Instruction& loop = place.instruction;
    const Region& body = loop.regions[0];
    const std::vector<ValueId>& captures =
        place.liveness.CapturesAt(place.index);
    const absl::flat_hash_set<ValueId> is_captured(captures.begin(),
                                                   captures.end());
    const Register first_condition = Selector(place, loop.operands[0]);
    Detail starts;
    DescribeUses(loop.operands, place.liveness, place.index, starts);
    for (size_t i = 1; i < loop.operands.size(); ++i) {
      EmitCopy(
          RegisterOf(body.arguments[i]), starts.operands[i],
          starts.is_last_use[i] && !is_captured.contains(loop.operands[i]));
    }
    const Register counter = RegisterOf(body.arguments[0]);
    Emit({.operation = Operation::kZeroCounter, .dst = counter});
    const int skip =
        Emit({.operation = Operation::kJumpUnless, .a = first_condition});

    const LoopLabel label = LoopLabel::Of(loop);
    const int probe = label.is_within_step ? kNoProbe : AddProbe(loop);
    EmitProbe(probe, Handler::kBeforeWhile);
    linked_.serial_loops.push_back({label, counter, serial_loop_});
    const int outer_loop =
        std::exchange(serial_loop_, std::ssize(linked_.serial_loops) - 1);
    const Liveness liveness(function_, body, body.arguments);
    const int top = Here();
    const bool may_be_native = MayBeNative(loop);
    if (may_be_native) EmitNativeLoop(loop);
    const LoopScalars scalars = LoopScalars::Plan(function_, body, liveness);
    for (const auto& [next, carried] : scalars.in_place) Alias(next, carried);
    left_out_.insert(scalars.left_out.begin(), scalars.left_out.end());
    const std::optional<ScalarCode>& test = scalars.back_edge;
    MLRT_RETURN_IF_ERROR(LinkRegion(body, liveness, body.arguments));
    EmitDelivery(body);
    Code repeat = test ? Code{.operation = test->operation,
                              .a = RegisterOf(test->a),
                              .b = RegisterOf(test->b)}
                       : Code{.operation = Operation::kRepeatIf,
                              .a = Selector(place, body.results[0])};
    if (!test && std::ranges::count(body.arguments, body.results[0]) != 0) {
      const Register kept = NewRegister(Type::Scalar(DType::kBool));
      EmitCopy(kept, std::exchange(repeat.a, kept), false);
    }
    EmitNextCarried(body, liveness);
    repeat.dst = counter;
    EmitBackEdge(repeat, top);
    if (may_be_native) JumpHereFrom(top);
    if (!label.is_within_step)
      EmitExtraHandler(loop, Handler::kCountIterations);
    EmitProbe(probe, Handler::kAfterWhile, counter);
    serial_loop_ = outer_loop;

    JumpHereFrom(skip);
    for (size_t i = 0; i < loop.results.size(); ++i) {
      const ValueId result = loop.results[i];
      const ValueId carried = body.arguments[i + 1];
      if (function_.type(result).is_scalar() ==
          function_.type(carried).is_scalar()) {
        Alias(result, carried);
      } else {
        EmitCopy(RegisterOf(result), RegisterOf(carried), true);
      }
    }
    for (ValueId id : captures) {
      if (place.IsLastUseOf(id)) EmitDrop(id);
    }
    return absl::OkStatus();
  }

  bool MayBeNative(const Instruction& loop) const {
    if (!native::CheckCandidate(function_, loop).ok()) return false;
    const LinkOptions& options = linkage_.program.link_options;
    const StreamedOutputs* streamed = options.streamed;
    bool is_watched =
        streamed != nullptr && streamed->bodies.contains(&loop.regions[0]);
    Walk(loop.regions[0], [&](const Instruction& inner) {
      // A profile gives each loop its own time.
      is_watched |= (options.has_probes && inner.opcode == Opcode::kWhile) ||
                    (streamed != nullptr && streamed->outputs.contains(&inner));
    });
    return !is_watched;
  }

  void EmitNativeLoop(const Instruction& loop) {
    const int probe = AddProbe(loop);
    Detail& detail = linked_.details.emplace_back();
    detail.instruction = &loop;
    detail.serial_loop = serial_loop_;
    detail.index = probe;
    detail.native = std::make_shared<native::Site>();
    for (ValueId id : native::PortsOf(function_, loop))
      detail.operands.push_back(RegisterOf(id));
    Walk(loop.regions[0], [&](const Instruction& inner) {
      const bool is_cheap =
          inner.opcode != Opcode::kOp || AsScalarCode(function_, inner);
      detail.iteration_nanos += is_cheap ? 1 : 10;
    });
    ++detail.iteration_nanos;
    Emit({.operation = Operation::kNativeLoop,
          .dst = NewRegister(Type::Scalar(DType::kI64)),
          .detail = LastDetail()});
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
      const Register aside = NewRegister(function_.type(body.results[i]));
      EmitCopy(aside, std::exchange(yields.operands[i], aside),
               std::exchange(yields.is_last_use[i], true) && !stays);
    }
    for (size_t i = 1; i < body.results.size(); ++i) {
      EmitCopy(RegisterOf(body.arguments[i]), yields.operands[i],
               yields.is_last_use[i]);
    }
  }

  // Another code does their work.
  absl::flat_hash_set<const Instruction*> left_out_;
  absl::flat_hash_map<const Instruction*, int> collected_flow_of_;
};

}  // namespace

absl::Status Link(const SymbolTable& symbols, LinkedProgram& program) {
  Linkage linkage(symbols, program);
  linkage.Request({symbols.FunctionIndex(program.link_options.entry)});
  for (size_t i = 0; i < linkage.roles.size(); ++i) {
    MLRT_RETURN_IF_ERROR(
        FunctionLinker(linkage, program.functions[i]).Link(linkage.roles[i]));
  }
  return absl::OkStatus();
}

}  // namespace mlrt::internal
