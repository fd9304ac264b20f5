#ifndef MLRT_SERVER_GRPC_SERVER_H_
#define MLRT_SERVER_GRPC_SERVER_H_

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/buffer_budget.h"
#include "server/event_loop.h"
#include "server/options.h"
#include "server/service.h"

namespace mlrt::server {

// The protocol's gRPC service. It lasts as long as the process, as must all
// that it is given.
class GrpcServer {
 public:
  static absl::StatusOr<GrpcServer*> Start(const Options& options,
                                           BufferBudget& budget,
                                           EventLoop& loop, Service& service);

  virtual int port() const = 0;

  // Takes no more calls, and ends each stream once it has been answered.
  // Returns whether all ended within `timeout`.
  virtual bool Drain(absl::Duration timeout) = 0;

 protected:
  virtual ~GrpcServer() = default;
};

}  // namespace mlrt::server

#endif  // MLRT_SERVER_GRPC_SERVER_H_
