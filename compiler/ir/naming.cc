#include "compiler/ir/naming.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

namespace mlrt::internal {
namespace {

constexpr int64_t kMaxInlineElements = 8;

// Renames the empty names to PREFIX0, PREFIX1, ... and the repeats of "x" to
// "x.1", "x.2", ..., skipping any name that is taken.
void MakeUnique(const std::vector<std::string*>& names,
                std::string_view prefix) {
  absl::flat_hash_set<std::string> taken;
  std::vector<std::string*> pending;
  for (std::string* name : names) {
    if (name->empty() || !taken.insert(*name).second) pending.push_back(name);
  }
  absl::flat_hash_map<std::string, int64_t> counts;
  for (std::string* name : pending) {
    const std::string stem = *name;
    int64_t& count = counts[stem];
    do {
      *name = stem.empty() ? absl::StrCat(prefix, count++)
                           : absl::StrCat(stem, ".", ++count);
    } while (!taken.insert(*name).second);
  }
}

// Compares tensors by their contents.
struct Contents {
  friend bool operator==(const Contents& a, const Contents& b) {
    return SameBits(a.tensor, b.tensor);
  }
  template <typename H>
  friend H AbslHashValue(H state, const Contents& contents) {
    const Value& tensor = contents.tensor;
    return H::combine(
        std::move(state), tensor.dtype(), tensor.shape().dims(),
        std::string_view(tensor.data<char>(), tensor.num_bytes()));
  }

  Value tensor;
};

}  // namespace

std::vector<std::string> NameValues(const Function& function) {
  std::vector<std::string> names(function.values.size());
  std::vector<std::string*> defined;
  const auto define = [&](const std::vector<ValueId>& ids) {
    for (ValueId id : ids) {
      names[id] = function.values[id].name;
      defined.push_back(&names[id]);
    }
  };
  define(function.body.arguments);
  Walk(function.body, [&](const Instruction& instruction) {
    define(instruction.results);
    for (const Region& region : instruction.regions) define(region.arguments);
  });
  MakeUnique(defined, "");
  return names;
}

ConstantPool::ConstantPool(const Module& module) {
  absl::flat_hash_map<Contents, int> by_contents;
  // Weights that many functions share are hashed only once.
  absl::flat_hash_map<const HeapObject*, int> by_object;
  const auto intern = [&](const ValueInfo& value) {
    const Value& tensor = value.constant;
    if (tensor.is_counted() && by_object.contains(tensor.object()))
      return by_object[tensor.object()];
    const auto [entry, is_new] =
        by_contents.try_emplace(Contents{tensor}, entries_.size());
    if (is_new) entries_.push_back({tensor, value.name});
    if (tensor.is_counted()) by_object[tensor.object()] = entry->second;
    return entry->second;
  };
  for (const Function& function : module.functions) {
    const auto use = [&](const std::vector<ValueId>& ids) {
      for (ValueId id : ids) {
        const ValueInfo& value = function.values[id];
        if (value.is_constant()) indices_[&value] = intern(value);
      }
    };
    Walk(function.body, [&](const Instruction& instruction) {
      use(instruction.operands);
      for (const Region& region : instruction.regions) use(region.results);
    });
    use(function.body.results);
  }
  std::vector<std::string*> names;
  for (Entry& entry : entries_) {
    if (entry.tensor.num_elements() > kMaxInlineElements) {
      names.push_back(&entry.name);
    } else {
      entry.name.clear();
    }
  }
  MakeUnique(names, "c");
}

}  // namespace mlrt::internal
