#ifndef MLRT_SERVER_LOG_H_
#define MLRT_SERVER_LOG_H_

#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace mlrt::server {

struct LogField {
  template <typename T>
  LogField(std::string_view key, const T& value)
      : key(key), value(absl::StrCat(value)) {}

  std::string_view key;
  std::string value;
};

// Writes `time=... event=EVENT key=value...` to standard error. It is one line
// of printable ASCII, whatever the values hold.
void Log(std::string_view event, std::initializer_list<LogField> fields = {});

// As Log(), for events that clients can cause in any number. Past a hundred in
// a second they are only counted.
void LogSparingly(std::string_view event,
                  std::initializer_list<LogField> fields);

// A message that may quote a client or a model, as valid UTF-8 that is short
// enough for a gRPC trailer.
std::string Abridge(std::string_view message);

}  // namespace mlrt::server

#endif  // MLRT_SERVER_LOG_H_
