// Uses one constant for equal ones, and one op for those with the same operands
// and attributes, where the first is in scope at the others.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

// Numbers go by their bits: 0.0 is not -0.0, and a NaN is itself.
bool SameAttribute(const Attributes::Entry& a, const Attributes::Entry& b) {
  const double* x = std::get_if<double>(&a.second);
  const double* y = std::get_if<double>(&b.second);
  if (x == nullptr || y == nullptr) return a == b;
  return a.first == b.first &&
         std::bit_cast<uint64_t>(*x) == std::bit_cast<uint64_t>(*y);
}

struct SameOp {
  size_t operator()(const Instruction* op) const {
    size_t hash = absl::HashOf(op->op, op->operands);
    for (const Attributes::Entry& attribute : op->attributes)
      hash = absl::HashOf(hash, attribute);
    return hash;
  }
  bool operator()(const Instruction* a, const Instruction* b) const {
    return a->op == b->op && a->operands == b->operands &&
           a->results.size() == b->results.size() &&
           std::ranges::equal(a->attributes, b->attributes, SameAttribute);
  }
};

struct SameConstant {
  // The start of the bytes is enough to tell weights apart.
  size_t operator()(const Value* constant) const {
    return absl::HashOf(
        constant->tag(),
        std::string_view(constant->data<char>(),
                         std::min<size_t>(constant->num_bytes(), 1024)));
  }
  bool operator()(const Value* a, const Value* b) const {
    return SameBits(*a, *b);
  }
};

class Merger {
 public:
  Merger(PassContext& context, const Function& function)
      : context_(context),
        function_(function),
        replaced_(function.values.size(), -1) {}

  void MergeRegion(Region& region) {
    // What is kept moves up to its final place, where `available_` points.
    auto kept = region.instructions.begin();
    std::vector<const Instruction*> added;
    for (Instruction& next : region.instructions) {
      Instruction& instruction = *kept++;
      if (&instruction != &next) instruction = std::move(next);
      Rename(instruction.operands);
      // An op's body may not read what lies around it.
      if (instruction.opcode == Opcode::kOp && instruction.op->takes_body)
        continue;
      for (Region& inner : instruction.regions) MergeRegion(inner);
      // Sharing a list would only force a copy on whoever first adds to it.
      if (instruction.opcode != Opcode::kOp || instruction.op->has_effects ||
          function_.type(instruction.results[0]).is_list())
        continue;
      const auto [first, is_new] = available_.insert(&instruction);
      if (is_new) {
        added.push_back(&instruction);
        continue;
      }
      // Ops that must fail can be declared with any shapes.
      if (!std::ranges::equal(instruction.results, (*first)->results,
                              [&](ValueId old_id, ValueId new_id) {
                                return function_.type(old_id).Accepts(
                                    function_.type(new_id));
                              })) {
        continue;
      }
      for (size_t i = 0; i < instruction.results.size(); ++i) {
        replaced_[instruction.results[i]] = (*first)->results[i];
      }
      --kept;
      context_.changed = true;
    }
    region.instructions.erase(kept, region.instructions.end());
    Rename(region.results);
    for (const Instruction* op : added) available_.erase(op);
  }

 private:
  void Rename(ValueIds& ids) {
    for (ValueId& id : ids) {
      if (replaced_[id] < 0) {
        const ValueInfo& value = function_.values[id];
        replaced_[id] =
            value.is_constant()
                ? constants_.emplace(&value.constant, id).first->second
                : id;
      }
      id = replaced_[id];
    }
  }

  PassContext& context_;
  const Function& function_;
  absl::flat_hash_set<const Instruction*, SameOp, SameOp> available_;
  absl::flat_hash_map<const Value*, ValueId, SameConstant, SameConstant>
      constants_;
  ValueIds replaced_;  // By ValueId. Negative until known.
};

}  // namespace

void CommonSubexpressions(PassContext& context) {
  for (Function& function : context.module.functions)
    Merger(context, function).MergeRegion(function.body);
}

}  // namespace mlrt::internal
