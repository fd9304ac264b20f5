// Gathers elementwise ops into `fused` ops, each of which is one call and one
// pass over memory.
//
// A cluster stands where its last op did. One joins the cluster that first uses
// its values, if nothing else uses them before that place. Rounds repeat until
// nothing merges.

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/passes/analysis.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/rewrite.h"

namespace mlrt::internal {
namespace {

constexpr int kMostRounds = 100;
constexpr size_t kMostOpsInCluster = 16;

class Clusterer {
 public:
  Clusterer(const Function& function, Region& region)
      : function_(function),
        region_(region),
        code_(region.instructions),
        end_(static_cast<int>(code_.size())),
        members_(end_),
        place_(end_ + 1, end_),
        users_(end_),
        barriers_before_(end_ + 1) {
    absl::flat_hash_map<ValueId, int> producer;
    const auto use = [&](const ValueIds& ids, int user) {
      for (ValueId id : ids) {
        if (const auto found = producer.find(id); found != producer.end())
          users_[found->second].push_back(user);
      }
    };
    for (int i = 0; i < end_; ++i) {
      place_[i] = i;
      if (!producer.empty()) use(Reads(function, code_[i]), i);
      // An op that fails must not be overtaken by a loop that fails, or by an
      // effect.
      barriers_before_[i + 1] =
          barriers_before_[i] + (IsPlainOp(code_[i]) ? 0 : 1);
      if (!Fuses(code_[i])) continue;
      members_[i] = {i};
      producer[code_[i].results[0]] = i;
    }
    use(region.results, end_);
  }

  bool Run(const OpDef& fused) {
    int rounds = 0;
    while (rounds < kMostRounds && MergeOnce()) ++rounds;
    if (rounds == 0) return false;
    std::vector<Instruction> merged;
    for (int i = 0; i < end_; ++i) {
      if (place_[i] == i)
        merged.push_back(members_[i].size() > 1 ? Fuse(fused, members_[i])
                                                : std::move(code_[i]));
    }
    region_.instructions = std::move(merged);
    return true;
  }

 private:
  const Type& TypeAt(int i) const {
    return function_.type(code_[i].results[0]);
  }

  // The interpreter's own arithmetic is faster on scalars.
  bool Fuses(const Instruction& instruction) const {
    if (!IsPlainOp(instruction) || !instruction.op->fuses) return false;
    const Type& type = function_.type(instruction.results[0]);
    return IsFloat(type.dtype) && !type.is_scalar();
  }

  bool MergeOnce() {
    bool merged_any = false;
    for (int from = end_ - 1; from >= 0; --from) {
      if (members_[from].empty()) continue;
      int to = end_;
      for (int member : members_[from]) {
        for (int user : users_[member]) {
          if (place_[user] != from) to = std::min(to, place_[user]);
        }
      }
      // With another shape, an op would be computed again for each copy of it.
      if (to == end_ || members_[to].empty() || TypeAt(from) != TypeAt(to) ||
          barriers_before_[from] != barriers_before_[to] ||
          members_[from].size() + members_[to].size() > kMostOpsInCluster) {
        continue;
      }
      for (int member : std::exchange(members_[from], {}))
        place_[members_[to].emplace_back(member)] = to;
      merged_any = true;
    }
    return merged_any;
  }

  Instruction Fuse(const OpDef& fused, std::vector<int> members) const {
    std::ranges::sort(members);
    Instruction cluster = {.op = &fused,
                           .location = code_[members.back()].location};
    ValueIds computed;
    for (int member : members) {
      for (ValueId id : code_[member].operands) {
        if (std::ranges::count(computed, id) +
                std::ranges::count(cluster.operands, id) ==
            0)
          cluster.operands.push_back(id);
      }
      computed.push_back(code_[member].results[0]);
    }
    ValueIds numbered = cluster.operands;
    std::vector<std::string> steps;
    std::vector<int64_t> outputs;
    for (int member : members) {
      std::string& step = steps.emplace_back(code_[member].op->name);
      for (ValueId id : code_[member].operands)
        absl::StrAppend(&step, " ",
                        std::ranges::find(numbered, id) - numbered.begin());
      const bool is_used_outside = std::ranges::any_of(
          users_[member],
          [&](int user) { return place_[user] != place_[member]; });
      if (is_used_outside || member == members.back()) {
        outputs.push_back(std::ssize(numbered));
        cluster.results.push_back(code_[member].results[0]);
      }
      numbered.push_back(code_[member].results[0]);
    }
    cluster.attributes = {{"steps", absl::StrJoin(steps, "; ")},
                          {"outputs", std::move(outputs)}};
    return cluster;
  }

  const Function& function_;
  Region& region_;
  std::vector<Instruction>& code_;
  const int end_;  // Stands for the region's results.
  // All by position in the region.
  std::vector<std::vector<int>> members_;  // Of the cluster that stands there.
  std::vector<int> place_;                 // Where the instruction now stands.
  std::vector<std::vector<int>> users_;
  std::vector<int> barriers_before_;
};

void ClusterRegion(PassContext& context, const Function& function,
                   Region& region, const OpDef& fused) {
  for (Instruction& instruction : region.instructions) {
    for (Region& inner : instruction.regions)
      ClusterRegion(context, function, inner, fused);
  }
  context.changed |= Clusterer(function, region).Run(fused);
}

}  // namespace

void Cluster(PassContext& context) {
  const OpDef* fused = context.ops.Find("fused");
  if (fused == nullptr) return;
  for (Function& function : context.module.functions)
    ClusterRegion(context, function, function.body, *fused);
}

}  // namespace mlrt::internal
