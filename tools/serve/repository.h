#ifndef MLRT_TOOLS_SERVE_REPOSITORY_H_
#define MLRT_TOOLS_SERVE_REPOSITORY_H_

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "api/mlrt.h"
#include "tools/serve/layout.h"
#include "tools/serve/metrics.h"
#include "tools/serve/options.h"
#include "tools/serve/service.h"
#include "tools/serve/version.h"

namespace mlrt::serve {

// Keeps a service's models in step with their files: each serves its highest
// version that loads. One thread uses it, and does all loading and unloading.
class Repository {
 public:
  Repository(const Options& options, Runtime runtime, Service& service);

  // Makes the models' names known. An error if there is nothing to read.
  absl::Status Open();
  // Acts on the files that have stayed as they were at the previous look, and
  // frees the versions that have drained.
  void Poll();

  // Whether each model that was there at the start has loaded, or is gone.
  bool is_ready() const { return awaited_.empty(); }

 private:
  struct Model {
    explicit Model(const std::string& name) : metrics(name) {}

    ModelMetrics metrics;
    std::shared_ptr<const Version> served;
    Candidate source;  // Of `served`.
    std::map<std::string, absl::Time>
        retry_times;  // By the fingerprint that failed.
  };

  absl::StatusOr<Listing> List() const;
  void Warn(const std::vector<std::string>& warnings);
  void Update(const std::string& name, const std::vector<Candidate>& versions);
  bool Load(const std::string& name, const Candidate& candidate);
  void Retire(Model& model);
  void FreeDrained();

  const Options& options_;
  const Runtime runtime_;
  Service& service_;

  Listing previous_;
  std::set<std::string> warned_;
  std::set<std::string> awaited_;
  std::map<std::string, Model> models_;
  std::vector<std::shared_ptr<const Version>> draining_;
};

}  // namespace mlrt::serve

#endif  // MLRT_TOOLS_SERVE_REPOSITORY_H_
