#include "runtime/bytecode/verifier.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_set.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/typing.h"

namespace mlrt::internal {
namespace {

bool IsWellFormed(const Type& type) {
  if (type.kind == Type::Kind::kNone) return type.Payload() == Type::None();
  if (type.is_vacant) {
    return type.shape == Shape() &&
           (type.is_optional || type.kind == Type::Kind::kList);
  }
  return type.shape.is_within_limit();
}

// Checks what other functions rely on when they call this one.
absl::Status VerifySignature(const Function& function) {
  if (function.name.empty()) return Invalid("a function needs a name");
  for (const ValueInfo& value : function.values) {
    if (!IsWellFormed(value.type))
      return Invalid(value.type, " is not a valid type");
    if (value.is_constant() && (!value.constant.is_tensor() ||
                                value.type != Type::Of(value.constant))) {
      return Invalid("a constant does not have its declared type ", value.type);
    }
  }
  for (ValueId id : function.body.arguments) {
    if (id < 0 || id >= std::ssize(function.values)) {
      return Invalid("value ", id, " is out of range");
    }
  }
  for (const Function::Result& result : function.results) {
    if (!IsWellFormed(result.type) || result.type.is_promise()) {
      return Invalid("a function cannot return ", result.type);
    }
  }
  return absl::OkStatus();
}

absl::Status VerifyEntry(const Function& entry) {
  absl::flat_hash_set<std::string_view> names;
  const auto check = [&](std::string_view role, const std::string& name,
                         const Type& type) {
    if (name.empty()) return Invalid("every ", role, " needs a name");
    if (!names.insert(name).second)
      return Invalid("two ", role, "s are named '", name, "'");
    if (!type.is_direct())
      return Invalid(role, " '", name, "' cannot be a ", type);
    return absl::OkStatus();
  };
  for (ValueId id : entry.body.arguments) {
    MLRT_RETURN_IF_ERROR(check("input", entry.values[id].name, entry.type(id)));
  }
  names.clear();
  for (const Function::Result& result : entry.results) {
    MLRT_RETURN_IF_ERROR(check("output", result.name, result.type));
  }
  return absl::OkStatus();
}

absl::Status VerifyOverridingEntry(const Function& entry,
                                   const Function& overriding) {
  MLRT_RETURN_IF_ERROR(VerifyEntry(overriding));
  const std::vector<ValueId>& inputs = entry.body.arguments;
  const std::vector<ValueId>& all = overriding.body.arguments;
  bool fits = all.size() > inputs.size();
  for (size_t i = 0; fits && i < all.size(); ++i) {
    const ValueInfo& own = overriding.values[all[i]];
    fits = i < inputs.size() ? own.name == entry.values[inputs[i]].name &&
                                   own.type == entry.type(inputs[i])
                             : own.type.is_optional;
  }
  if (!fits) {
    return Invalid("it must take the inputs of @", entry.name,
                   ", and then optionals");
  }
  if (!std::ranges::equal(entry.results, overriding.results, {},
                          &Function::Result::name, &Function::Result::name))
    return Invalid("it must have the outputs of @", entry.name);
  return absl::OkStatus();
}

class FunctionVerifier {
 public:
  FunctionVerifier(const SymbolTable& symbols, const Function& function,
                   FaultSite& site)
      : symbols_(symbols),
        function_(function),
        site_(site),
        states_(function.values.size(), State::kUndefined) {}

  absl::Status Verify() {
    Promises consumed;
    MLRT_RETURN_IF_ERROR(VerifyRegion(function_.body, 0, consumed));
    const std::vector<ValueId>& returned = function_.body.results;
    if (returned.size() != function_.results.size()) {
      return Invalid("returns ", returned.size(), " value(s), but declares ",
                     function_.results.size());
    }
    for (size_t i = 0; i < returned.size(); ++i) {
      if (!function_.results[i].type.Accepts(function_.type(returned[i]))) {
        return Invalid("result ", i, " is ", function_.type(returned[i]),
                       ", which does not fit ", function_.results[i].type);
      }
    }
    return absl::OkStatus();
  }

 private:
  enum class State : uint8_t { kUndefined, kLive, kConsumed, kOutOfScope };
  using Promises = absl::btree_set<ValueId>;

  std::string Name(ValueId id) const {
    const std::string& name = function_.values[id].name;
    return absl::StrCat("%", name.empty() ? absl::StrCat(id) : name);
  }

  absl::Status Define(ValueId id) {
    if (id < 0 || id >= std::ssize(states_))
      return Invalid("value ", id, " is out of range");
    if (states_[id] != State::kUndefined ||
        function_.values[id].is_constant()) {
      return Invalid(Name(id), " is defined twice");
    }
    states_[id] = State::kLive;
    return absl::OkStatus();
  }

  // Every use of a promise consumes it.
  absl::Status Use(ValueId id, Promises& consumed) {
    if (id < 0 || id >= std::ssize(states_))
      return Invalid("value ", id, " is out of range");
    if (function_.values[id].is_constant()) return absl::OkStatus();
    if (states_[id] == State::kConsumed) {
      return Invalid("promise ", Name(id), " is consumed twice");
    }
    if (states_[id] != State::kLive)
      return Invalid(Name(id), " is not defined here");
    if (function_.type(id).is_promise()) {
      states_[id] = State::kConsumed;
      consumed.insert(id);
    }
    return absl::OkStatus();
  }

  absl::Status EndScope(const std::vector<ValueId>& ids, Promises& consumed) {
    for (ValueId id : ids) {
      if (function_.type(id).is_promise() && consumed.erase(id) == 0) {
        return Invalid("promise ", Name(id), " is never consumed");
      }
      states_[id] = State::kOutOfScope;
    }
    return absl::OkStatus();
  }

  // Leaves in `consumed` the promises from outside that the region consumes.
  absl::Status VerifyRegion(const Region& region, int depth,
                            Promises& consumed) {
    const Instruction* owner = site_.instruction;
    const bool is_body = owner != nullptr && owner->opcode == Opcode::kOp;
    if (depth > kMaxRegionDepth + (is_body ? 1 : 0)) {
      return Invalid("regions nest deeper than the limit of ", kMaxRegionDepth);
    }
    for (ValueId id : region.arguments) MLRT_RETURN_IF_ERROR(Define(id));
    for (const Instruction& instruction : region.instructions) {
      site_.instruction = &instruction;
      MLRT_RETURN_IF_ERROR(VerifyInstruction(instruction, depth, consumed));
    }
    site_.instruction = owner;
    for (ValueId id : region.results) MLRT_RETURN_IF_ERROR(Use(id, consumed));
    MLRT_RETURN_IF_ERROR(EndScope(region.arguments, consumed));
    for (const Instruction& instruction : region.instructions) {
      site_.instruction = &instruction;
      MLRT_RETURN_IF_ERROR(EndScope(instruction.results, consumed));
    }
    site_.instruction = owner;
    return absl::OkStatus();
  }

  absl::Status VerifyRegionsOf(const Instruction& instruction, int depth,
                               Promises& consumed) {
    Promises first;
    for (const Region& region : instruction.regions) {
      Promises inner;
      MLRT_RETURN_IF_ERROR(VerifyRegion(region, depth + 1, inner));
      if (&region == &instruction.regions.front()) first = inner;
      if (instruction.opcode == Opcode::kWhile && !inner.empty()) {
        return Invalid("promise ", Name(*inner.begin()),
                       " is made outside the loop and consumed inside it");
      }
      for (const Promises* some : {&first, &inner}) {
        for (ValueId id : *some) {
          if (first.contains(id) != inner.contains(id)) {
            return Invalid("promise ", Name(id),
                           " is consumed in some branches only");
          }
          states_[id] = State::kLive;
        }
      }
    }
    for (ValueId id : first) MLRT_RETURN_IF_ERROR(Use(id, consumed));
    return absl::OkStatus();
  }

  absl::Status VerifyInstruction(const Instruction& instruction, int depth,
                                 Promises& consumed) {
    for (ValueId id : instruction.operands)
      MLRT_RETURN_IF_ERROR(Use(id, consumed));
    MLRT_RETURN_IF_ERROR(VerifyRegionsOf(instruction, depth, consumed));
    for (ValueId id : instruction.results) MLRT_RETURN_IF_ERROR(Define(id));
    MLRT_ASSIGN_OR_RETURN(const ResultTypes inferred,
                          InferResultTypes(symbols_, function_, instruction));
    for (size_t i = 0; i < inferred.types.size(); ++i) {
      const Type& declared = function_.type(instruction.results[i]);
      // An op that must fail has no results for a shape to be wrong about.
      const Type allowed =
          inferred.shape_error.ok() ? declared : declared.Widest();
      if (!allowed.Accepts(inferred.types[i])) {
        return Invalid(Name(instruction.results[i]), " is ", inferred.types[i],
                       ", which does not fit its declared type ", declared);
      }
    }
    return absl::OkStatus();
  }

  const SymbolTable& symbols_;
  const Function& function_;
  FaultSite& site_;
  std::vector<State> states_;
};

absl::Status VerifyModule(const Module& module, FaultSite& site) {
  const SymbolTable symbols(module);
  for (int i = 0; i < std::ssize(module.variables); ++i) {
    const Variable& variable = module.variables[i];
    if (symbols.VariableIndex(variable.name) != i) {
      return Invalid("two variables are named @", variable.name);
    }
    if (!variable.initial.is_tensor() || !IsWellFormed(variable.type) ||
        !variable.type.Accepts(Type::Of(variable.initial))) {
      return Invalid("variable @", variable.name, " starts as ",
                     Type::Of(variable.initial), ", which does not fit ",
                     variable.type);
    }
  }
  if (symbols.FunctionIndex(kEntryFunction) < 0) {
    return Invalid("there is no function @", kEntryFunction);
  }
  for (int i = 0; i < std::ssize(module.functions); ++i) {
    const Function& function = module.functions[i];
    site.function = &function;
    if (symbols.FunctionIndex(function.name) != i) {
      return Invalid("two functions have this name");
    }
    MLRT_RETURN_IF_ERROR(VerifySignature(function));
    if (function.name == kEntryFunction)
      MLRT_RETURN_IF_ERROR(VerifyEntry(function));
  }
  for (const Function& function : module.functions) {
    site.function = &function;
    if (function.name == kOverridingEntry) {
      MLRT_RETURN_IF_ERROR(VerifyOverridingEntry(
          module.functions[symbols.FunctionIndex(kEntryFunction)], function));
    }
    MLRT_RETURN_IF_ERROR(FunctionVerifier(symbols, function, site).Verify());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Verify(const Module& module, FaultSite* site) {
  FaultSite fault;
  absl::Status status = VerifyModule(module, fault);
  if (status.ok()) return status;
  if (fault.instruction != nullptr)
    status = WithContext(status, fault.instruction->name());
  if (site != nullptr) {
    *site = fault;
    return status;
  }
  if (fault.instruction != nullptr && !fault.instruction->location.empty()) {
    status = WithContext(status, fault.instruction->location);
  }
  if (fault.function != nullptr)
    status = WithContext(status, "in @", fault.function->name);
  return status;
}

}  // namespace mlrt::internal
