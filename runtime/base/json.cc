#include "runtime/base/json.h"

#include <cstddef>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "nlohmann/json.hpp"
#include "runtime/base/magic.h"
#include "runtime/base/status.h"

namespace mlrt::internal {
namespace {

constexpr size_t kLongestQuotation = 200;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Stops at the first fault, before any tree is built. The parser's own hook
// would take quadratic time on an array of objects.
class Checker final : public Json::json_sax_t {
 public:
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_object(size_t) override { return Enter(); }
  bool start_array(size_t) override { return Enter(); }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second)
      fault = Invalid(DescribeJson(name), " is given twice");
    return fault.ok();
  }

  bool parse_error(size_t, const std::string&,
                   const Json::exception& error) override {
    const std::string_view message = error.what();  // "[json.exception.ID] ..."
    fault = Invalid("invalid JSON: ",
                    message.substr(message.find(' ') + 1, kLongestQuotation));
    return false;
  }

  absl::Status fault;

 private:
  bool Enter() {
    keys_.emplace_back();
    if (keys_.size() > kMaxJsonDepth)
      fault = Invalid("the JSON nests more than ", kMaxJsonDepth, " deep");
    return fault.ok();
  }
  bool Leave() {
    keys_.pop_back();
    return true;
  }

  std::vector<std::set<std::string>> keys_;  // Of each open object or array.
};

}  // namespace

absl::StatusOr<Json> ParseJson(std::string_view text) {
  if (MagicOf(text) == Magic::kUtf16)
    return Invalid("invalid JSON: it is UTF-16; save it as UTF-8");
  if (Checker checker; !Json::sax_parse(text, &checker)) return checker.fault;
  return Json::parse(text);
}

std::string DescribeJson(const Json& json) {
  return json.is_structured() ? absl::StrCat("an ", json.type_name())
                              : Dump(json).substr(0, kLongestQuotation);
}

std::string JsonString(std::string_view text) { return Dump(text); }

}  // namespace mlrt::internal
