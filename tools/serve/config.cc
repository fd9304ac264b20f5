#include "tools/serve/config.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_join.h"
#include "runtime/base/status.h"
#include "simdjson.h"

namespace mlrt::serve {
namespace {

using internal::Invalid;
using internal::WithContext;
using simdjson::dom::element;

constexpr int64_t kFormatVersion = 1;

using Reader = std::function<absl::Status(element)>;

absl::Status ReadMembers(
    element json,
    const std::function<absl::Status(std::string_view, element)>& read) {
  simdjson::dom::object object;
  if (json.get(object)) return Invalid("expected an object");
  std::set<std::string_view> keys;
  for (const auto [key, value] : object) {
    if (!keys.insert(key).second) return Invalid("'", key, "' is given twice");
    MLRT_RETURN_IF_ERROR(WithContext(read(key, value), "'", key, "'"));
  }
  return absl::OkStatus();
}

Reader Object(const std::map<std::string_view, Reader>& members,
              std::vector<std::string_view> required = {}) {
  return [members, required = std::move(required)](element json) {
    MLRT_RETURN_IF_ERROR(ReadMembers(json, [&](std::string_view key,
                                               element value) {
      if (members.contains(key)) return members.at(key)(value);
      return Invalid("unknown key; expected ",
                     absl::StrJoin(members, ", ",
                                   [](std::string* text, const auto& member) {
                                     *text += member.first;
                                   }));
    }));
    for (const std::string_view key : required) {
      if (json[key].error()) return Invalid("'", key, "' is missing");
    }
    return absl::OkStatus();
  };
}

// `item(T&)` gives the reader of one item.
template <typename T, typename Item>
Reader Array(std::vector<T>& target, Item item) {
  return [&target, item](element json) {
    simdjson::dom::array array;
    if (json.get(array)) return Invalid("expected an array");
    for (const element value : array)
      MLRT_RETURN_IF_ERROR(item(target.emplace_back())(value));
    return absl::OkStatus();
  };
}

Reader Text(std::string& target) {
  return [&target](element json) {
    if (!json.is_string()) return Invalid("expected a string");
    target = json.get_string().value_unsafe();
    return absl::OkStatus();
  };
}

template <int64_t kLeast>
Reader AtLeast(int64_t& target) {
  return [&target](element json) {
    if (json.get(target) || target < kLeast)
      return Invalid("expected a whole number from ", kLeast, " up");
    return absl::OkStatus();
  };
}

Reader Time(absl::Duration& target) {
  return [&target](element json) {
    std::string_view text;
    if (json.get(text) || !absl::ParseDuration(text, &target) ||
        target <= absl::ZeroDuration())
      return Invalid(
          R"(expected a time above zero with a unit, such as "2ms")");
    return absl::OkStatus();
  };
}

Reader State(StateTensor& state) {
  return Object({{"input", Text(state.input)},
                 {"output", Text(state.output)},
                 {"shape",
                  [&](element json) {
                    return Array(state.shape.emplace(), AtLeast<0>)(json);
                  }}},
                {"input", "output"});
}

Reader Batching(BatchOptions& options) {
  return Object(
      {{"max_batch_size", AtLeast<1>(options.max_batch_size)},
       {"timeout", Time(options.timeout)},
       {"allowed_batch_sizes", Array(options.allowed_batch_sizes, AtLeast<1>)}},
      {"max_batch_size"});
}

Reader Config(ModelConfig& config) {
  CompileOptions& compile = config.compile;
  const auto read_shape = [&](std::string_view name, element json) {
    return Array(compile.input_shapes[std::string(name)], AtLeast<-1>)(json);
  };
  return Object({
      {"format_version", [](element) { return absl::OkStatus(); }},
      {"timeout", Time(config.limits.timeout)},
      {"max_memory", AtLeast<1>(config.limits.max_memory)},
      {"max_queue", AtLeast<1>(config.limits.max_queue)},
      {"batching",
       [&](element json) { return Batching(config.batching.emplace())(json); }},
      {"sequences",
       Object({{"state", Array(config.sequences.state, State)},
               {"idle_timeout", Time(config.sequences.idle_timeout)},
               {"max_sequences", AtLeast<0>(config.sequences.max_sequences)}})},
      {"input_shapes",
       [read_shape](element json) { return ReadMembers(json, read_shape); }},
      {"signature", Text(compile.signature)},
      {"tags", Array(compile.tags, Text)},
      {"feeds", Array(compile.feeds, Text)},
      {"fetches", Array(compile.fetches, Text)},
  });
}

}  // namespace

absl::StatusOr<ModelConfig> ParseConfig(std::string_view text,
                                        const Limits& defaults) {
  simdjson::dom::parser parser;
  element json;
  if (const simdjson::error_code error =
          parser.parse(text.data(), text.size()).get(json))
    return Invalid("invalid JSON: ", simdjson::error_message(error));
  // First, since a later format may have other keys.
  if (element version; !json["format_version"].get(version)) {
    if (int64_t number = 0; version.get(number) || number != kFormatVersion)
      return Invalid("'format_version' must be ", kFormatVersion,
                     " for this server");
  }
  ModelConfig config = {.limits = defaults};
  MLRT_RETURN_IF_ERROR(Config(config)(json));
  return config;
}

}  // namespace mlrt::serve
