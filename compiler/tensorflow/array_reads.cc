#include "compiler/tensorflow/array_reads.h"

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace mlrt::internal::tensorflow {
namespace {

// The carried values that each iteration changes by one constant.
absl::flat_hash_set<ValueId> FindCounters(const Function& function) {
  absl::flat_hash_map<ValueId, ValueId> stepped_from;
  Walk(function.body, [&](const Instruction& op) {
    if (!op.IsOp("add") && !op.IsOp("sub")) return;
    const Value& step = function.values[op.operands[1]].constant;
    if (step.is_scalar() && IsInteger(step.dtype()) && step.IntAt(0) != 0)
      stepped_from[op.results[0]] = op.operands[0];
  });
  absl::flat_hash_set<ValueId> counters;
  Walk(function.body, [&](const Instruction& loop) {
    if (loop.opcode != Opcode::kWhile) return;
    const Region& body = loop.regions[0];
    for (size_t i = 1; i < body.arguments.size(); ++i) {
      const auto step = stepped_from.find(body.results[i]);
      if (step != stepped_from.end() && step->second == body.arguments[i])
        counters.insert(body.arguments[i]);
    }
  });
  return counters;
}

}  // namespace

void ArrayReads::FindRemembering(const Function& function,
                                 std::set<std::string>& found) const {
  if (arrays_.empty()) return;
  const absl::flat_hash_set<ValueId> counters = FindCounters(function);
  for (const auto& [array, reads] : arrays_) {
    bool may_repeat = reads.may_repeat;
    int num_single = 0;
    int num_looping = 0;
    for (const auto& [node, read] : reads.by_node) {
      may_repeat |= read.index && !counters.contains(*read.index);
      if (read.is_of_one_element) ++(read.index ? num_looping : num_single);
    }
    const bool is_scan =
        reads.by_node.size() == 2 && num_single == 1 && num_looping == 1;
    may_repeat |= reads.by_node.size() > 1 && !is_scan;
    if (may_repeat) found.insert(array);
  }
}

}  // namespace mlrt::internal::tensorflow
