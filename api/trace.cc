// A thread's stretches are complete events ("X"), with long ops nested in them.
// Loops, and ops that wait, belong to no thread and are async events ("b" and
// "e"). An arrow is a pair of flow events ("s" and "f"), each of which binds to
// the stretch that encloses it.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "api/recording.h"
#include "runtime/base/json.h"
#include "runtime/link/code.h"

namespace mlrt::internal {
namespace {

using Kind = TraceEvent::Kind;

// Names repeat in every event, so they bound the size of the trace too.
std::string_view Clip(std::string_view name) {
  constexpr size_t kLongestName = 120;
  return name.substr(0, kLongestName);
}

// The format counts in microseconds, which may have a fraction.
std::string Micros(int64_t nanos) {
  return absl::StrCat(nanos / 1000, ".",
                      absl::Dec(nanos % 1000, absl::kZeroPad3));
}

class TraceWriter {
 public:
  explicit TraceWriter(const Recorder& recorder) : recorder_(recorder) {}

  std::string Write() && {
    const std::deque<Lane>& lanes = recorder_.lanes();
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      for (const TraceEvent& event : lanes[lane].events) {
        if (event.kind == Kind::kSet)
          set_at_[event.first] = {lane + 1, event.begin};
      }
    }
    text_ = absl::StrCat(
        R"({"displayTimeUnit":"ns","otherData":{"truncated":)",
        recorder_.has_dropped_events() ? "true" : "false",
        R"(},"traceEvents":[)", "\n",
        R"({"ph":"M","name":"process_name","pid":1,"args":{"name":"mlrt"}})");
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      const size_t thread = lane + 1;
      absl::StrAppend(&text_, ",\n",
                      R"({"ph":"M","name":"thread_name","pid":1,"tid":)",
                      thread, R"(,"args":{"name":"thread )", thread, "\"}}");
      for (const TraceEvent& event : lanes[lane].events) Add(thread, event);
    }
    text_ += "\n]}\n";
    return std::move(text_);
  }

 private:
  struct Place {
    size_t thread;
    int64_t time;
  };

  void Add(size_t thread, const TraceEvent& event) {
    const Place begin = {thread, event.begin};
    const std::string lasts =
        absl::StrCat(R"(,"dur":)", Micros(event.end - event.begin));
    switch (event.kind) {
      case Kind::kMain:
        return Emit("X", "function", "main", begin, lasts);
      case Kind::kAsync:
        return Emit("X", "function", "async", begin, lasts);
      case Kind::kIterations:
        return Emit(
            "X", "iteration",
            absl::StrCat(
                NameOf(event), " ", event.first,
                event.last > event.first ? absl::StrCat("-", event.last) : ""),
            begin,
            absl::StrCat(lasts, R"(,"args":{"first":)", event.first,
                         R"(,"last":)", event.last, "}"));
      case Kind::kOp:
        return Emit("X", "op", NameOf(event), begin, lasts + LocationOf(event));
      case Kind::kSpan: {
        const std::string id = NewId();
        const std::string_view category = IsOp(event) ? "op" : "loop";
        Emit("b", category, NameOf(event), begin, id + LocationOf(event));
        return Emit("e", category, NameOf(event), {thread, event.end}, id);
      }
      case Kind::kAwait: {
        const std::string id = NewId();
        const std::string_view future =
            Clip(AwaitedName(recorder_.probes[event.probe]));
        Emit("s", "future", future, set_at_.at(event.first), id);
        return Emit("f", "future", future, begin, id + R"(,"bp":"e")");
      }
      case Kind::kSet:
        return;
    }
  }

  void Emit(std::string_view phase, std::string_view category,
            std::string_view name, Place place, std::string_view rest) {
    absl::StrAppend(&text_, ",\n", R"({"ph":")", phase, R"(","cat":")",
                    category, R"(","name":)", JsonString(name),
                    R"(,"pid":1,"tid":)", place.thread, R"(,"ts":)",
                    Micros(place.time - recorder_.started_at), rest, "}");
  }

  const Instruction& InstructionOf(const TraceEvent& event) const {
    return *recorder_.probes[event.probe].instruction;
  }
  bool IsOp(const TraceEvent& event) const {
    return InstructionOf(event).opcode == Opcode::kOp;
  }
  std::string NameOf(const TraceEvent& event) const {
    const Instruction& probed = InstructionOf(event);
    return std::string(IsOp(event) ? probed.name() : Clip(LoopNameOf(probed)));
  }
  std::string LocationOf(const TraceEvent& event) const {
    return absl::StrCat(R"(,"args":{"location":)",
                        JsonString(Clip(InstructionOf(event).location)), "}");
  }
  std::string NewId() { return absl::StrCat(R"(,"id":)", ++num_ids_); }

  const Recorder& recorder_;
  absl::flat_hash_map<int64_t, Place> set_at_;  // By the number of a promise.
  int64_t num_ids_ = 0;
  std::string text_;
};

}  // namespace

std::string TraceOf(const Recorder& recorder) {
  return TraceWriter(recorder).Write();
}

}  // namespace mlrt::internal
