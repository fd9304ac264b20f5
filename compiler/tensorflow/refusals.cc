#include "compiler/tensorflow/refusals.h"

#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "runtime/base/status.h"

namespace mlrt::internal::tensorflow {

Item Refusals::Add(std::string what, std::string where, const Items& causes) {
  Refusal& refusal = all_.emplace_back(std::move(what), std::move(where));
  for (const Item& cause : causes) {
    if (cause.is_refused()) refusal.causes.push_back(cause.index);
  }
  return Item::Refused(static_cast<int>(all_.size()) - 1);
}

absl::Status Refusals::status() const {
  if (reported_.empty()) return absl::OkStatus();
  std::map<std::string_view, std::set<std::string_view>> places;
  std::vector<bool> is_seen(all_.size());
  for (std::vector<int> work = reported_; !work.empty();) {
    const int index = work.back();
    work.pop_back();
    if (is_seen[index]) continue;
    is_seen[index] = true;
    const Refusal& refusal = all_[index];
    if (!refusal.what.empty()) places[refusal.what].insert(refusal.where);
    work.insert(work.end(), refusal.causes.begin(), refusal.causes.end());
  }
  std::string message = "the model needs what is not supported:";
  for (const auto& [what, where] : places) {
    absl::StrAppend(&message, "\n  ", what, ", at ", *where.begin());
    if (where.size() > 1)
      absl::StrAppend(&message, " and ", where.size() - 1, " more");
  }
  return Unsupported(message);
}

}  // namespace mlrt::internal::tensorflow
