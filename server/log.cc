#include "server/log.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "utf8_validity.h"

namespace mlrt::server {
namespace {

constexpr size_t kLongestMessage = 1000;
constexpr int kLinesPerSecond = 100;

std::string Quote(std::string_view value) {
  const bool is_plain =
      !value.empty() && std::ranges::all_of(value, [](char c) {
        return absl::ascii_isgraph(c) && c != '"' && c != '=' && c != '\\';
      });
  if (is_plain) return std::string(value);
  return absl::StrCat(
      "\"", absl::StrReplaceAll(absl::CHexEscape(value), {{"\\'", "'"}}), "\"");
}

}  // namespace

void Log(std::string_view event, std::initializer_list<LogField> fields) {
  std::string line =
      absl::StrCat("time=",
                   absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(),
                                    absl::UTCTimeZone()),
                   " event=", event);
  for (const LogField& field : fields)
    absl::StrAppend(&line, " ", field.key, "=", Quote(Abridge(field.value)));
  line += '\n';
  std::fputs(line.c_str(), stderr);
}

void LogSparingly(std::string_view event,
                  std::initializer_list<LogField> fields) {
  static constinit absl::Mutex mutex(absl::kConstInit);
  static int64_t second = 0;
  static int lines = 0;
  static int64_t unwritten = 0;
  int64_t left_out = 0;
  {
    const int64_t now = absl::ToUnixSeconds(absl::Now());
    absl::MutexLock lock(mutex);
    if (std::exchange(second, now) != now) lines = 0;
    // A pipe that nobody reads must not stop the threads that serve.
    pollfd log = {STDERR_FILENO, POLLOUT};
    if (lines == kLinesPerSecond || poll(&log, 1, 0) != 1) {
      ++unwritten;
      return;
    }
    ++lines;
    left_out = std::exchange(unwritten, 0);
  }
  if (left_out > 0) Log("lines_left_out", {{"count", left_out}});
  Log(event, fields);
}

std::string Abridge(std::string_view message) {
  std::string_view rest = message.substr(0, kLongestMessage);
  std::string text;
  while (true) {
    const size_t valid = utf8_range::SpanStructurallyValid(rest);
    text += rest.substr(0, valid);
    if (valid == rest.size()) break;
    text += '?';
    rest.remove_prefix(valid + 1);
  }
  if (message.size() > kLongestMessage) text += "...";
  return text;
}

}  // namespace mlrt::server
