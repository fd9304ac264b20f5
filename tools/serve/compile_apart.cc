#include "tools/serve/compile_apart.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "api/compiler.h"
#include "runtime/base/status.h"
#include "tools/serve/config.h"
#include "tools/serve/files.h"

namespace mlrt::serve {
namespace {

namespace fs = std::filesystem;

// The child takes the model's path after this, and the config on standard
// input. It writes the program to standard output, and its warnings or its
// error to standard error.
constexpr char kChildFlag[] = "--compile-for-parent";
constexpr int kRefused = 2;

// Asio opens sockets without O_CLOEXEC.
void CloseInheritedFiles() {
  std::vector<int> files;
  std::error_code error;
  for (const fs::directory_entry& entry :
       fs::directory_iterator("/proc/self/fd", error)) {
    if (int file = 0;
        absl::SimpleAtoi(entry.path().filename().string(), &file) &&
        file > STDERR_FILENO)
      files.push_back(file);
  }
  for (const int file : files) close(file);
}

absl::Status CompileToStandardOutput(const std::string& path) {
  MLRT_ASSIGN_OR_RETURN(const std::string text, ReadFile("/proc/self/fd/0"));
  MLRT_ASSIGN_OR_RETURN(ModelConfig config, ParseConfig(text, {}));
  std::vector<std::string> warnings;
  config.compile.warnings = &warnings;
  MLRT_ASSIGN_OR_RETURN(const Program program, LoadModel(path, config.compile));
  MLRT_ASSIGN_OR_RETURN(const std::string bytes, ToBytes(program));
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() ||
      std::fflush(stdout) != 0)
    return SystemError("keep the compiled program", errno);
  std::fputs(absl::StrJoin(warnings, "\n").c_str(), stderr);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Program> CompileApart(const std::string& model_path,
                                     const std::string& config_text,
                                     std::vector<std::string>& warnings) {
  const MemoryFile config(config_text);
  const MemoryFile program;
  const MemoryFile messages;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int error = posix_spawn_file_actions_adddup2(&actions, config.descriptor(),
                                               STDIN_FILENO);
  if (error == 0)
    error = posix_spawn_file_actions_adddup2(&actions, program.descriptor(),
                                             STDOUT_FILENO);
  if (error == 0)
    error = posix_spawn_file_actions_adddup2(&actions, messages.descriptor(),
                                             STDERR_FILENO);
  const char* arguments[] = {program_invocation_name, kChildFlag,
                             model_path.c_str(), nullptr};
  pid_t child = 0;
  if (error == 0)
    error = posix_spawn(&child, "/proc/self/exe", &actions, nullptr,
                        const_cast<char**>(arguments), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError("start the compiler", error);

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return SystemError("wait for the compiler", errno);
  }
  if (WIFSIGNALED(status))
    return absl::UnavailableError(absl::StrCat("the compiler was stopped: ",
                                               strsignal(WTERMSIG(status))));
  MLRT_ASSIGN_OR_RETURN(const std::string said, ReadFile(messages.path()));
  if (WEXITSTATUS(status) == kRefused) return absl::InvalidArgumentError(said);
  if (WEXITSTATUS(status) != 0) return absl::UnavailableError(said);
  warnings = absl::StrSplit(said, '\n', absl::SkipEmpty());
  absl::StatusOr<Program> loaded = Program::Load(program.path());
  if (absl::IsResourceExhausted(loaded.status()))
    return absl::UnavailableError(loaded.status().message());
  return loaded;
}

void CompileIfChild(int argc, char** argv) {
  if (argc != 3 || std::strcmp(argv[1], kChildFlag) != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  CloseInheritedFiles();
  const absl::Status status = CompileToStandardOutput(argv[2]);
  std::fputs(std::string(status.message()).c_str(), stderr);
  const bool may_pass =
      absl::IsUnavailable(status) || absl::IsResourceExhausted(status);
  std::_Exit(status.ok() ? 0 : may_pass ? 1 : kRefused);
}

}  // namespace mlrt::serve
