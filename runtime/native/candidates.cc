#include "runtime/native/candidates.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/base/status.h"
#include "runtime/native/regions.h"

namespace mlrt::internal::native {
namespace {

// These bound the work of looking at a candidate, and the stack that it takes.
constexpr int kMostInstructions = 1000;
constexpr int kMostDepth = 8;
constexpr size_t kMostPorts = 128;

class CandidateCheck {
 public:
  explicit CandidateCheck(const Function& function) : function_(function) {}

  absl::Status Loop(const Instruction& loop) {
    const Region& body = loop.regions[0];
    if (body.arguments.size() > kMostPorts)
      return Unsupported("it carries too many values");
    // Each list must pass through a chain of pushes, back to its own place.
    std::vector<ValueId> newest = body.arguments;
    for (const Instruction& instruction : body.instructions) {
      if (!IsPush(instruction)) {
        MLRT_RETURN_IF_ERROR(Any(instruction, 1));
        continue;
      }
      const auto list = std::ranges::find(newest, instruction.operands[0]);
      if (list == newest.end() || --instructions_left_ < 0)
        return Blame(instruction, Unsupported("its list is not carried"));
      *list = instruction.results[0];
    }
    for (size_t i = 1; i < newest.size(); ++i) {
      const Type& type = function_.type(body.arguments[i]);
      if (type.is_tensor() ? !function_.type(body.results[i]).is_tensor()
                           : body.results[i] != newest[i])
        return Unsupported("it carries a ", type);
    }
    return absl::OkStatus();
  }

  absl::Status Fused(const Instruction& op) {
    const std::vector<Instruction>& body = op.regions[0].instructions;
    if (body.size() < 2 || op.operands.size() + op.results.size() > kMostPorts)
      return Unsupported("it would gain nothing");
    for (const Instruction& inner : body) {
      if (inner.op->native == nullptr || inner.op->operations != nullptr)
        return Blame(inner, Unsupported("it is left to its kernel"));
    }
    const Shape& shape = function_.type(op.results[0]).shape;
    if (shape.rank() > 1 && shape.Product(1, shape.rank()) > kLargestWholeOp)
      return Unsupported("its rows are too large");
    return Any(op, 0);
  }

 private:
  absl::Status Any(const Instruction& instruction, int depth) {
    if (--instructions_left_ < 0 || depth > kMostDepth)
      return Unsupported("the code would be too long");
    const auto refuse = [&](const char* why) {
      return Blame(instruction, Unsupported(why));
    };
    const bool is_op = instruction.opcode == Opcode::kOp;
    if (is_op ? instruction.op->prepare == nullptr || instruction.op->is_random
              : !instruction.has_control_regions())
      return refuse("it has no native form");
    if (instruction.operands.size() + instruction.results.size() > kMostPorts)
      return refuse("it has too many operands");
    for (const auto* ids : {&instruction.operands, &instruction.results}) {
      for (ValueId id : *ids) {
        if (!function_.type(id).is_tensor())
          return refuse("it works on more than tensors");
      }
    }
    for (const Region& region : instruction.regions) {
      --instructions_left_;
      for (const Instruction& inner : region.instructions)
        MLRT_RETURN_IF_ERROR(Any(inner, depth + 1));
    }
    return absl::OkStatus();
  }

  const Function& function_;
  int instructions_left_ = kMostInstructions;
};

// Follows carried values through the ops that could update them in place.
class UpdateFinder {
 public:
  UpdateFinder(const Function& function, const Region& body)
      : function_(function) {
    for (ValueId id : body.arguments) traces_[id] = {id, Update::kNone};
    Follow(body);
  }

  Update Between(ValueId argument, ValueId result) const {
    const auto found = traces_.find(result);
    return found != traces_.end() && found->second.origin == argument
               ? found->second.update
               : Update::kNone;
  }

 private:
  struct Trace {
    ValueId origin;
    Update update;
  };

  void Pass(ValueId from, ValueId to, Update update = Update::kNone) {
    const auto found = traces_.find(from);
    if (found == traces_.end()) return;
    const Trace trace = found->second;
    Update& so_far = traces_.try_emplace(to, trace).first->second.update;
    so_far = std::max({so_far, trace.update, update});
  }

  void Follow(const Region& region) {
    const auto is_computed_index = [&](ValueId id) {
      return IsInteger(function_.type(id).dtype) &&
             !function_.values[id].is_constant();
    };
    for (const Instruction& instruction : region.instructions) {
      const std::vector<ValueId>& operands = instruction.operands;
      if (!instruction.has_control_regions()) {
        if (!instruction.op->updates_in_place) continue;
        Pass(
            operands[0], instruction.results[0],
            std::any_of(operands.begin() + 1, operands.end(), is_computed_index)
                ? Update::kAtComputedIndices
                : Update::kAtConstantIndices);
        continue;
      }
      // A loop's condition and counter come before what it carries.
      const size_t first = instruction.opcode == Opcode::kWhile ? 1 : 0;
      for (const Region& inner : instruction.regions) {
        for (size_t i = first; i < inner.arguments.size(); ++i)
          Pass(operands[i], inner.arguments[i]);
        Follow(inner);
        for (size_t i = first; i < inner.results.size(); ++i)
          Pass(inner.results[i], instruction.results[i - first]);
      }
    }
  }

  const Function& function_;
  absl::flat_hash_map<ValueId, Trace> traces_;
};

}  // namespace

bool IsPush(const Instruction& instruction) {
  return instruction.opcode == Opcode::kOp &&
         instruction.op->list_role == ListRole::kPush;
}

absl::Status CheckCandidate(const Function& function,
                            const Instruction& instruction) {
  CandidateCheck check(function);
  if (instruction.opcode != Opcode::kWhile) return check.Fused(instruction);
  MLRT_RETURN_IF_ERROR(check.Loop(instruction));
  if (PortsOf(function, instruction).size() > kMostPorts)
    return Unsupported("it reads too many values");
  return absl::OkStatus();
}

std::vector<ValueId> PortsOf(const Function& function,
                             const Instruction& candidate) {
  const bool is_loop = candidate.opcode == Opcode::kWhile;
  std::vector<ValueId> ids = candidate.operands;
  if (is_loop) {
    const std::vector<ValueId>& arguments = candidate.regions[0].arguments;
    ids.assign(arguments.begin() + 1, arguments.end());
  }
  std::ranges::copy(is_loop ? Captures(function, candidate) : candidate.results,
                    std::back_inserter(ids));
  return ids;
}

std::vector<Update> UpdatesOf(const Function& function,
                              const Instruction& loop) {
  const Region& body = loop.regions[0];
  const UpdateFinder finder(function, body);
  std::vector<Update> of_carried;
  for (size_t i = 1; i < body.results.size(); ++i)
    of_carried.push_back(finder.Between(body.arguments[i], body.results[i]));
  return of_carried;
}

}  // namespace mlrt::internal::native
