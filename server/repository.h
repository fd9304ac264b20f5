#ifndef MLRT_SERVER_REPOSITORY_H_
#define MLRT_SERVER_REPOSITORY_H_

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "api/mlrt.h"
#include "server/layout.h"
#include "server/metrics.h"
#include "server/options.h"
#include "server/service.h"
#include "server/version.h"
#include "server/writers.h"

namespace mlrt::server {

// Keeps a service's models in step with their files: each serves its highest
// version that loads. One thread uses it, and does all loading and unloading.
class Repository {
 public:
  Repository(const Options& options, Runtime runtime, Service& service);

  // Makes the models' names known. An error if there is nothing to read.
  absl::Status Open();
  // Acts on the files that are finished, and have stayed as they were at the
  // previous look. It also frees the versions that have drained.
  void Poll();

  // Whether each model that was there at the start has loaded, or is gone.
  bool is_ready() const { return awaited_.empty(); }
  // Whether the last poll left a version until its files are finished.
  bool is_waiting() const { return is_waiting_; }
  // When to poll again.
  absl::Duration pause() const;

 private:
  struct Wait {
    absl::Time since = Now();
    std::string reason;  // The last that was logged.
  };
  struct Model {
    explicit Model(const std::string& name) : metrics(name) {}

    ModelMetrics metrics;
    std::shared_ptr<const Version> served;
    Candidate source;  // Of `served`.
    // Both by the keys of candidates.
    std::map<std::string, absl::Time> retry_times;
    std::map<std::string, Wait> waits;
  };

  absl::StatusOr<Listing> List() const;
  void Warn(const std::vector<std::string>& warnings);
  void Update(const std::string& name, std::vector<Candidate>& versions);
  bool IsFinished(const std::string& name, const Candidate& candidate);
  bool IsUnchanged(const Candidate& candidate) const;
  bool Load(const std::string& name, Candidate& candidate);
  void Retire(Model& model);
  void FreeDrained();

  const Options& options_;
  const Runtime runtime_;
  Service& service_;

  Writers writers_;
  Listing previous_;
  bool is_waiting_ = false;
  std::set<std::string> warned_;
  std::set<std::string> awaited_;
  std::map<std::string, Model> models_;
  std::vector<std::shared_ptr<const Version>> draining_;
};

}  // namespace mlrt::server

#endif  // MLRT_SERVER_REPOSITORY_H_
