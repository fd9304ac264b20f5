#ifndef MLRT_TOOLS_SERVE_HTTP_ROUTES_H_
#define MLRT_TOOLS_SERVE_HTTP_ROUTES_H_

#include <cstdint>

#include "tools/serve/http_server.h"
#include "tools/serve/service.h"

namespace mlrt::serve {

// The protocol's REST routes, and /metrics.
HttpHandler HttpRoutes(Service& service, int64_t max_request_size);

}  // namespace mlrt::serve

#endif  // MLRT_TOOLS_SERVE_HTTP_ROUTES_H_
