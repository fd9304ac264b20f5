// The Prometheus metrics (docs/server.md). A label is never a client's text.

#ifndef MLRT_SERVER_METRICS_H_
#define MLRT_SERVER_METRICS_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "api/mlrt.h"

namespace mlrt::server {

// The series of one model's name. They last as long as the process.
// Thread-safe.
class ModelMetrics {
 public:
  // The empty name is for requests that name no model of ours.
  explicit ModelMetrics(const std::string& model);
  ~ModelMetrics();

  void CountRequest(absl::StatusCode outcome);
  void CountRun(const RunStats& stats, absl::Duration run_time);
  void CountLoad(bool succeeded);
  void AddActiveRequests(int change);
  void AddSequences(int change);
  void AddLoadedVersions(int change);

 private:
  struct Series;

  std::unique_ptr<Series> series_;
};

// Everything, in Prometheus's text format.
std::string FormatMetrics();

}  // namespace mlrt::server

#endif  // MLRT_SERVER_METRICS_H_
