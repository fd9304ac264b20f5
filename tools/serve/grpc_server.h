#ifndef MLRT_TOOLS_SERVE_GRPC_SERVER_H_
#define MLRT_TOOLS_SERVE_GRPC_SERVER_H_

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tools/serve/buffer_budget.h"
#include "tools/serve/options.h"
#include "tools/serve/service.h"
#include "tools/serve/threads.h"

namespace mlrt::serve {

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

}  // namespace mlrt::serve

#endif  // MLRT_TOOLS_SERVE_GRPC_SERVER_H_
