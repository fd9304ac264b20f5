#include "runtime/bytecode/module.h"

#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/strip.h"

namespace mlrt::internal {
namespace {

constexpr std::string_view kOpcodeNames[] = {
    "",          "while",       "if",   "case",    "call",
    "async",     "promise",     "set",  "forward", "await",
    "await_all", "async_while", "pmap", "read",    "assign"};

class CaptureFinder {
 public:
  explicit CaptureFinder(const Function& function) : function_(function) {}

  void Visit(const Region& region) {
    for (ValueId id : region.arguments) See(id);
    for (const Instruction& instruction : region.instructions) {
      Use(instruction.operands);
      for (const Region& inner : instruction.regions) Visit(inner);
      for (ValueId id : instruction.results) See(id);
    }
    Use(region.results);
  }

  std::vector<ValueId> captures;

 private:
  void Use(const std::vector<ValueId>& ids) {
    for (ValueId id : ids) {
      if (See(id) && !function_.values[id].is_constant()) {
        captures.push_back(id);
      }
    }
  }

  // Returns whether `id` is new. Bits are much faster than hashing, but worth
  // clearing only for a region that is a fair part of its function.
  bool See(ValueId id) {
    if (is_seen_.empty()) {
      if (few_seen_.size() < function_.values.size() / 512)
        return few_seen_.insert(id).second;
      is_seen_.resize(function_.values.size());
      for (ValueId seen : few_seen_) is_seen_[seen] = true;
    }
    if (is_seen_[id]) return false;
    is_seen_[id] = true;
    return true;
  }

  const Function& function_;
  absl::flat_hash_set<ValueId> few_seen_;
  std::vector<bool> is_seen_;
};

}  // namespace

std::string_view Instruction::mnemonic() const {
  return opcode == Opcode::kOp ? op->name
                               : kOpcodeNames[static_cast<int>(opcode)];
}

std::string_view Instruction::name() const {
  return absl::StripPrefix(mnemonic(), kHostPrefix);
}

ValueId Function::AddValue(Type value_type, std::string value_name) {
  values.push_back({value_type, std::move(value_name), Value()});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Function::AddConstant(Value tensor, std::string value_name) {
  const ValueId id = AddValue(Type::Of(tensor), std::move(value_name));
  values[id].constant = std::move(tensor);
  return id;
}

std::optional<Opcode> OpcodeNamed(std::string_view name) {
  for (int i = 1; i < std::ssize(kOpcodeNames); ++i) {
    if (kOpcodeNames[i] == name) return static_cast<Opcode>(i);
  }
  return std::nullopt;
}

bool IsLoop(Opcode opcode) {
  return opcode == Opcode::kWhile || IsParallelLoop(opcode);
}

bool IsParallelLoop(Opcode opcode) {
  return opcode == Opcode::kAsyncWhile || opcode == Opcode::kPmap;
}

bool TargetsFunction(Opcode opcode) {
  return opcode == Opcode::kCall || opcode == Opcode::kAsync ||
         IsParallelLoop(opcode);
}

bool TargetsVariable(Opcode opcode) {
  return opcode == Opcode::kRead || opcode == Opcode::kAssign;
}

template <typename Symbol>
int SymbolTable::Index::Find(const std::vector<Symbol>& symbols,
                             std::string_view name) {
  for (; num_seen < std::ssize(symbols); ++num_seen) {
    by_name.emplace(symbols[num_seen].name, num_seen);
  }
  const auto found = by_name.find(name);
  return found == by_name.end() ? -1 : found->second;
}

int SymbolTable::FunctionIndex(std::string_view name) const {
  return functions_.Find(module_.functions, name);
}

int SymbolTable::VariableIndex(std::string_view name) const {
  return variables_.Find(module_.variables, name);
}

void Walk(const Region& region,
          absl::FunctionRef<void(const Instruction&)> visit) {
  for (const Instruction& instruction : region.instructions) {
    visit(instruction);
    for (const Region& inner : instruction.regions) Walk(inner, visit);
  }
}

void WalkMutable(Region& region, absl::FunctionRef<void(Instruction&)> visit) {
  for (Instruction& instruction : region.instructions) {
    visit(instruction);
    for (Region& inner : instruction.regions) WalkMutable(inner, visit);
  }
}

std::vector<ValueId> Captures(const Function& function,
                              const Instruction& instruction) {
  CaptureFinder finder(function);
  for (const Region& region : instruction.regions) finder.Visit(region);
  return std::move(finder.captures);
}

std::vector<ValueId> Captures(const Function& function, const Region& region) {
  CaptureFinder finder(function);
  finder.Visit(region);
  return std::move(finder.captures);
}

}  // namespace mlrt::internal
