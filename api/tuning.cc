#include "api/tuning.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "api/access.h"
#include "nlohmann/json.hpp"
#include "runtime/base/file.h"
#include "runtime/base/json.h"
#include "runtime/base/status.h"

namespace mlrt {
inline namespace v2 {
namespace {

using internal::DescribeJson;
using internal::Instruction;
using internal::Invalid;
using internal::Json;
using internal::JsonString;
using internal::Opcode;

constexpr int kTuningVersion = 1;
constexpr size_t kLargestTuningFile = size_t{4} << 20;
constexpr size_t kLongestQuotation = 200;

const internal::Module& ModuleOf(const Program& program) {
  return Access::ExecutableOf(program).module;
}

void ForEachLoop(
    const Program& program,
    absl::FunctionRef<void(const std::string& name, const Instruction&)>
        visit) {
  for (const internal::Function& function : ModuleOf(program).functions) {
    Walk(function.body, [&](const Instruction& loop) {
      if (IsLoop(loop.opcode))
        visit(std::string(internal::LoopNameOf(loop)), loop);
    });
  }
}

// The names that may be given a window.
std::set<std::string> LoopNames(const Program& program) {
  const std::vector<std::string>& removed = ModuleOf(program).removed_loops;
  std::set<std::string> names(removed.begin(), removed.end());
  ForEachLoop(program, [&](const std::string& name, const Instruction&) {
    names.insert(name);
  });
  return names;
}

absl::Status CheckHeader(const Json& file, const std::string& source_id) {
  if (!file.contains("version") || !file["version"].is_number() ||
      file["version"] < 1) {
    return Invalid("not a tuning file: it has no \"version\" from 1 up");
  }
  if (file["version"] != kTuningVersion) {
    return internal::Unsupported("the tuning file has version ",
                                 DescribeJson(file["version"]),
                                 ", and this runtime reads ", kTuningVersion);
  }
  if (!file.contains("model") || !file["model"].is_string() ||
      !file.contains("parallel_iterations") ||
      !file["parallel_iterations"].is_object() || file.size() != 3) {
    return Invalid(
        "a tuning file has a \"version\", a string \"model\", an object "
        "\"parallel_iterations\", and nothing else");
  }
  if (source_id.empty())
    return Invalid("the program has no source id, so no tuning file fits it");
  if (file["model"].dump() != JsonString(source_id)) {
    return Invalid("the tuning file was made for another model: it names ",
                   DescribeJson(file["model"]), ", and this one is ",
                   JsonString(source_id));
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> ToWindow(const Json& json) {
  if (json == "auto") return kAutoWindow;
  const double number = json.is_number() ? json.get<double>() : 0;
  if (number >= 1 && number < 0x1p63 && number == std::floor(number))
    return json.get<int64_t>();
  return Invalid("expected \"auto\" or a whole number from 1 up, found ",
                 DescribeJson(json));
}

absl::StatusOr<Program> ApplyTuningFile(const Program& program,
                                        std::string_view text) {
  MLRT_ASSIGN_OR_RETURN(const Json file, internal::ParseJson(text));
  MLRT_RETURN_IF_ERROR(CheckHeader(file, ModuleOf(program).source_id));
  // A name that is not UTF-8 is not quite itself in the file.
  std::map<std::string, std::string> name_spelled;
  for (const std::string& name : LoopNames(program))
    name_spelled.emplace(JsonString(name), name);
  Windows windows;
  for (const auto& member : file["parallel_iterations"].items()) {
    const std::string spelled = JsonString(member.key());
    const absl::StatusOr<int64_t> window = ToWindow(member.value());
    MLRT_RETURN_IF_ERROR(internal::WithContext(
        window.status(), "loop ", spelled.substr(0, kLongestQuotation)));
    windows[name_spelled.emplace(spelled, member.key()).first->second] =
        *window;
  }
  return WithWindows(program, windows);
}

}  // namespace

Program Access::WithWindows(const Program& program,
                            internal::LoopWindows windows) {
  auto impl = std::make_shared<Program::Impl>(*program.impl_);
  impl->windows =
      std::make_shared<const internal::LoopWindows>(std::move(windows));
  return Program(std::move(impl));
}

Windows WindowsOf(const Program& program) {
  const internal::LoopWindows* tuned = Access::WindowsOf(program);
  Windows windows;
  ForEachLoop(program, [&](const std::string& name, const Instruction& loop) {
    if (loop.opcode == Opcode::kWhile) return;
    windows.emplace(
        name,
        tuned != nullptr && tuned->contains(name)
            ? tuned->at(name)
            : loop.attributes.Get(internal::kParallelIterations, kAutoWindow));
  });
  return windows;
}

absl::StatusOr<Program> WithWindows(const Program& program,
                                    const Windows& windows) {
  const std::set<std::string> names = LoopNames(program);
  internal::LoopWindows merged;
  if (const internal::LoopWindows* earlier = Access::WindowsOf(program))
    merged = *earlier;
  for (const auto& [name, window] : windows) {
    if (!names.contains(name)) {
      constexpr size_t kLongestList = 1000;
      const std::string list =
          absl::StrCat("'", absl::StrJoin(names, "', '"), "'");
      return Invalid("there is no loop '", name.substr(0, kLongestQuotation),
                     "'; the program has ",
                     names.empty() ? "none" : list.substr(0, kLongestList));
    }
    if (window < 0) {
      return Invalid("the window of '", name,
                     "' must be at least 1, or kAutoWindow");
    }
    merged[name] = window;
  }
  return Access::WithWindows(program, std::move(merged));
}

std::string TuningFileOf(const Program& program) {
  const auto format = [](std::string* text, const auto& entry) {
    const auto& [name, window] = entry;
    absl::StrAppend(text, "\n    ", JsonString(name), ": ",
                    window == kAutoWindow ? "\"auto\"" : absl::StrCat(window));
  };
  return absl::StrCat(
      "{\n  \"version\": ", kTuningVersion,
      ",\n  \"model\": ", JsonString(ModuleOf(program).source_id),
      ",\n  \"parallel_iterations\": {",
      absl::StrJoin(WindowsOf(program), ",", format), "\n  }\n}\n");
}

absl::StatusOr<Program> Program::WithTuning(const std::string& path) const {
  MLRT_ASSIGN_OR_RETURN(
      const internal::FileContents file,
      internal::ReadFile(path, kLargestTuningFile,
                         "a tuning file holds at most 4 MiB"));
  absl::StatusOr<Program> tuned = ApplyTuningFile(*this, file.bytes);
  if (!tuned.ok()) return internal::WithContext(tuned.status(), path);
  return tuned;
}

}  // namespace v2
}  // namespace mlrt
