#ifndef MLRT_SERVER_OPTIONS_H_
#define MLRT_SERVER_OPTIONS_H_

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "api/mlrt.h"

namespace mlrt::server {

// What one model's requests may take. Its config can override each.
struct Limits {
  absl::Duration timeout = absl::Seconds(60);
  int64_t max_memory = int64_t{1} << 30;
  int64_t max_queue = 64;  // Requests that are waiting or running.
};

// The command line of mlrt-serve (docs/server.md).
struct Options {
  // Exactly one of these is set.
  std::string repository;
  std::string model;

  std::string host = "127.0.0.1";
  int http_port = 8000;
  int grpc_port = 8001;
  RuntimeOptions runtime;
  Limits limits;
  int64_t max_request_size = int64_t{64} << 20;
  absl::Duration stall_timeout = absl::Seconds(10);
  absl::Duration drain_timeout = absl::Seconds(20);
  absl::Duration poll_interval = absl::Milliseconds(500);
  absl::Duration settle_time = absl::Seconds(5);
};

}  // namespace mlrt::server

#endif  // MLRT_SERVER_OPTIONS_H_
