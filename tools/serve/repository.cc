#include "tools/serve/repository.h"

#include <malloc.h>

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/status.h"
#include "tools/serve/log.h"
#include "tools/serve/threads.h"

namespace mlrt::serve {
namespace {

// For a failure that is not the files' fault.
constexpr absl::Duration kRetryInterval = absl::Seconds(30);

bool Holds(const std::vector<Candidate>& versions,
           const std::string& fingerprint) {
  return std::ranges::count(versions, fingerprint, &Candidate::fingerprint) > 0;
}

bool Holds(const Listing& listing, const std::string& name,
           const Candidate& candidate) {
  const auto versions = listing.models.find(name);
  return versions != listing.models.end() &&
         Holds(versions->second, candidate.fingerprint);
}

bool Lacks(const Listing& listing, const std::string& name) {
  return !listing.models.contains(name) && !listing.unreadable.contains(name);
}

}  // namespace

Repository::Repository(const Options& options, Runtime runtime,
                       Service& service)
    : options_(options), runtime_(std::move(runtime)), service_(service) {}

absl::StatusOr<Listing> Repository::List() const {
  return options_.repository.empty() ? ListSingleModel(options_.model)
                                     : ListRepository(options_.repository);
}

absl::Status Repository::Open() {
  MLRT_ASSIGN_OR_RETURN(previous_, List());
  for (const auto& [name, versions] : previous_.models) {
    models_.try_emplace(name, name);
    awaited_.insert(name);
    service_.SetVersion(name, nullptr);
  }
  return absl::OkStatus();
}

void Repository::Poll() {
  FreeDrained();
  absl::StatusOr<Listing> listing = List();
  if (!listing.ok()) return Warn({std::string(listing.status().message())});
  Warn(listing->warnings);
  for (const auto& [name, versions] : listing->models) Update(name, versions);
  for (auto next = models_.begin(); next != models_.end();) {
    const auto entry = next++;
    auto& [name, model] = *entry;
    if (!Lacks(*listing, name) || !Lacks(previous_, name)) continue;
    service_.Remove(name);
    Log("model_removed", {{"model", name}});
    Retire(model);
    awaited_.erase(name);
    models_.erase(entry);
  }
  previous_ = *std::move(listing);
}

// Each is logged once, for as long as it holds.
void Repository::Warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) {
    if (!warned_.contains(warning)) Log("warning", {{"message", warning}});
  }
  warned_ = {warnings.begin(), warnings.end()};
}

void Repository::Update(const std::string& name,
                        const std::vector<Candidate>& versions) {
  const auto [entry, is_new] = models_.try_emplace(name, name);
  if (is_new) service_.SetVersion(name, nullptr);
  Model& model = entry->second;
  std::erase_if(model.retry_times, [&](const auto& failure) {
    return failure.second <= Now() || !Holds(versions, failure.first);
  });
  // Going back to a lower version is for when the served one's folder is gone
  // for good, and not for when it is being replaced.
  bool may_go_back = !Holds(previous_, name, model.source);
  for (const Candidate& candidate : versions) {
    if (model.served != nullptr) {
      if (candidate.fingerprint == model.source.fingerprint) return;
      if (candidate.files.number < model.source.files.number && !may_go_back)
        return;
      if (candidate.files.number == model.source.files.number)
        may_go_back = false;
    }
    if (!Holds(previous_, name, candidate)) {
      may_go_back = false;
    } else if (!model.retry_times.contains(candidate.fingerprint) &&
               Load(name, candidate)) {
      return;
    }
  }
}

bool Repository::Load(const std::string& name, const Candidate& candidate) {
  Model& model = models_.at(name);
  const absl::Time start = Now();
  absl::StatusOr<std::shared_ptr<const Version>> version =
      LoadVersion(name, candidate.files, options_.limits, runtime_);
  if (Fingerprint(candidate.watched) != candidate.fingerprint)
    version = absl::UnavailableError("its files changed while it loaded");
  model.metrics.CountLoad(version.ok());
  if (!version.ok()) {
    model.retry_times[candidate.fingerprint] =
        absl::IsUnavailable(version.status()) ? Now() + kRetryInterval
                                              : absl::InfiniteFuture();
    Log("load_failed",
        {{"model", name},
         {"version", candidate.files.number},
         {"serving", model.served ? model.served->number : "none"},
         {"error", version.status().message()}});
    return false;
  }
  service_.SetVersion(name, *version);
  Retire(model);
  model.served = *std::move(version);
  model.source = candidate;
  model.metrics.AddLoadedVersions(1);
  awaited_.erase(name);
  Log("loaded", {{"model", name},
                 {"version", candidate.files.number},
                 {"ms", absl::ToInt64Milliseconds(Now() - start)}});
  return true;
}

void Repository::Retire(Model& model) {
  if (model.served != nullptr)
    draining_.push_back(std::exchange(model.served, nullptr));
}

void Repository::FreeDrained() {
  for (std::shared_ptr<const Version>& version : draining_) {
    if (version.use_count() > 1) continue;
    const std::string name = version->model;
    const std::string number = version->number;
    version = nullptr;
    malloc_trim(0);  // Or the allocator would keep the pages.
    ModelMetrics(name).AddLoadedVersions(-1);
    Log("unloaded", {{"model", name}, {"version", number}});
  }
  std::erase(draining_, nullptr);
}

}  // namespace mlrt::serve
