#include "server/http_routes.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "runtime/base/json.h"
#include "runtime/base/status.h"
#include "server/event_loop.h"
#include "server/json_codec.h"
#include "server/metrics.h"
#include "zlib.h"

namespace mlrt::server {
namespace {

using internal::Invalid;
using Path = absl::Span<const std::string>;

// The most that zlib can inflate a byte to.
constexpr size_t kDeflateRatio = 1032;

bool Is(Path path, std::initializer_list<std::string_view> segments) {
  return std::ranges::equal(path, segments);
}

absl::StatusOr<std::string> Inflate(HttpRequest& request, int64_t limit) {
  z_stream stream = {.next_in = reinterpret_cast<Bytef*>(request.body.data()),
                     .avail_in = static_cast<uInt>(request.body.size())};
  constexpr int kGzipOrZlib = MAX_WBITS + 32;
  int result = inflateInit2(&stream, kGzipOrZlib);
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  std::string body;
  while (result == Z_OK) {
    char chunk[16 << 10];
    stream.next_out = reinterpret_cast<Bytef*>(chunk);
    stream.avail_out = sizeof(chunk);
    result = inflate(&stream, Z_NO_FLUSH);
    body.append(chunk, sizeof(chunk) - stream.avail_out);
    if (std::ssize(body) > limit)
      return absl::OutOfRangeError(absl::StrCat(
          "the request inflates past the limit of ", limit, " bytes"));
    MLRT_RETURN_IF_ERROR(request.claim->GrowTo(std::ssize(body)));
  }
  if (result != Z_STREAM_END || stream.avail_in > 0)
    return Invalid("the compressed body is corrupt");
  return body;
}

absl::StatusOr<InferRequest> Decode(HttpRequest& request, int64_t limit) {
  const std::string encoding = absl::AsciiStrToLower(request.content_encoding);
  if (encoding == "gzip" || encoding == "deflate") {
    MLRT_ASSIGN_OR_RETURN(request.body, Inflate(request, limit));
  } else if (!encoding.empty() && encoding != "identity") {
    return Invalid("Content-Encoding must be gzip, deflate or identity");
  }
  const std::string body = std::move(request.body);
  size_t json_size = body.size();
  if (!request.json_size.empty() &&
      (!absl::SimpleAtoi(request.json_size, &json_size) ||
       json_size > body.size()))
    return Invalid(kJsonSizeHeader,
                   " must be a number up to the body's length, ", body.size());
  MLRT_ASSIGN_OR_RETURN(
      InferRequest decoded,
      DecodeJsonRequest(std::string_view(body).substr(0, json_size),
                        std::string_view(body).substr(json_size)));
  MLRT_RETURN_IF_ERROR(request.claim->GrowTo(decoded.size()));
  return decoded;
}

// `claim` passes from the request's body to the response's. A sequence's step
// is never refused for lack of room, as its client would then take it twice.
absl::Status MakeRoom(const InferResponse& response, bool is_in_sequence,
                      BufferBudget::Claim& claim) {
  claim.Release();
  MLRT_ASSIGN_OR_RETURN(const size_t size, EstimateJsonResponse(response));
  absl::Status room = claim.GrowTo(size);
  return is_in_sequence ? absl::OkStatus() : std::move(room);
}

void Answer(absl::StatusOr<InferResponse> response,
            const std::shared_ptr<BufferBudget::Claim>& claim,
            const HttpReply& reply) {
  if (!response.ok()) {
    claim->Release();
    return reply(HttpError(response.status()));
  }
  const size_t size = *EstimateJsonResponse(*response);
  WorkOn(size, [response = *std::move(response), claim, reply]() mutable {
    JsonBody body = EncodeJsonResponse(response);
    response = {};  // Its client may come again as soon as it is answered.
    claim->Release();
    reply({.body = std::move(body.bytes),
           .content_type =
               body.json_size ? "application/octet-stream" : "application/json",
           .json_size = body.json_size});
  });
}

// The protocol answers no with a status of 4xx.
HttpResponse Health(std::string_view members, bool is_healthy) {
  return {is_healthy ? 200 : 400,
          absl::StrCat("{", members, is_healthy ? "true}" : "false}")};
}

// The part of a path under /v2/models/NAME[/versions/VERSION].
struct ModelPath {
  std::string_view name;
  std::string_view version;
  Path rest;
};

std::optional<ModelPath> SplitModelPath(Path path) {
  if (path.size() < 3 || !Is(path.first(2), {"v2", "models"}))
    return std::nullopt;
  if (path.size() >= 5 && path[3] == "versions")
    return ModelPath{path[2], path[4], path.subspan(5)};
  return ModelPath{path[2], "", path.subspan(3)};
}

std::optional<HttpResponse> Get(const Service& service, Path path) {
  if (Is(path, {"v2"})) {
    return HttpResponse{
        .body = absl::StrCat(R"({"name":")", kServerName, R"(","version":")",
                             ServerVersion(), R"(","extensions":[")",
                             absl::StrJoin(kExtensions, R"(",")"), R"("]})")};
  }
  if (Is(path, {"v2", "health", "live"})) return Health(R"("live":)", true);
  if (Is(path, {"v2", "health", "ready"}))
    return Health(R"("live":true,"ready":)", service.is_ready());
  if (Is(path, {"metrics"}))
    return HttpResponse{
        .body = FormatMetrics(),
        .content_type = "text/plain; version=0.0.4; charset=utf-8"};
  const std::optional<ModelPath> model = SplitModelPath(path);
  if (model && model->rest.empty()) {
    const absl::StatusOr<ModelMetadata> metadata =
        service.Metadata(model->name, model->version);
    return metadata.ok() ? HttpResponse{.body = EncodeJsonMetadata(*metadata)}
                         : HttpError(metadata.status());
  }
  if (model && Is(model->rest, {"ready"})) {
    const absl::Status status = service.CheckReady(model->name, model->version);
    if (absl::IsNotFound(status)) return HttpError(status);
    return Health(absl::StrCat(R"("name":)", internal::JsonString(model->name),
                               R"(,"ready":)"),
                  status.ok());
  }
  return std::nullopt;
}

HttpResponse OnlyAllow(const char* methods) {
  HttpResponse response =
      HttpError(405, absl::StrCat("this route takes ", methods));
  response.allow = methods;
  return response;
}

}  // namespace

HttpHandler HttpRoutes(Service& service, int64_t max_request_size) {
  return [&service, max_request_size](HttpRequest request,
                                      const HttpReply& reply) {
    if (!request.path.empty() && request.path.back().empty())
      request.path.pop_back();
    const std::optional<ModelPath> model = SplitModelPath(request.path);
    if (!model || !Is(model->rest, {"infer"})) {
      std::optional<HttpResponse> response = Get(service, request.path);
      if (!response) return reply(HttpError(404, "there is no such route"));
      return reply(request.method == "GET" ? *std::move(response)
                                           : OnlyAllow("GET, HEAD"));
    }
    if (request.method != "POST") return reply(OnlyAllow("POST"));
    absl::StatusOr<std::shared_ptr<Service::Ticket>> ticket =
        service.Admit(model->name, model->version);
    if (!ticket.ok()) return reply(HttpError(ticket.status()));

    const size_t size = request.body.size() *
                        (request.content_encoding.empty() ? 1 : kDeflateRatio);
    Caller caller = {.cancellation = request.disconnect};
    WorkOn(size, [&service, max_request_size, reply,
                  ticket = *std::move(ticket), request = std::move(request),
                  caller = std::move(caller)]() mutable {
      absl::StatusOr<InferRequest> decoded = Decode(request, max_request_size);
      const bool is_in_sequence = decoded.ok() && !decoded->sequence_id.empty();
      caller.make_room = [is_in_sequence, claim = request.claim](
                             const InferResponse& response) {
        return MakeRoom(response, is_in_sequence, *claim);
      };
      service.Infer(std::move(ticket), std::move(decoded), std::move(caller),
                    [reply, claim = std::move(request.claim)](
                        absl::StatusOr<InferResponse> response) {
                      Answer(std::move(response), claim, reply);
                    });
    });
  };
}

}  // namespace mlrt::server
