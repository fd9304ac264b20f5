// The time of a command from process start to exit, with its files in the page
// cache. What it prints to standard output is dropped.
//
//   bazel-bin/bench/startup bazel-bin/tools/mlrt-run vad.mlrt --inputs in.npz

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <vector>

#include "bench/pairs.h"

namespace {

bool RunSucceeds(char** command) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null",
                                   O_WRONLY, 0);
  pid_t child;
  const int error =
      posix_spawnp(&child, command[0], &actions, nullptr, command, environ);
  posix_spawn_file_actions_destroy(&actions);
  int status;
  return error == 0 && waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: startup COMMAND [ARGUMENT...]\n", stderr);
    return 2;
  }
  constexpr int kRuns = 101;
  std::vector<double> milliseconds(kRuns);
  for (double& time : milliseconds) {
    bool succeeded = false;
    time = 1000 * mlrt::SecondsOf([&] { succeeded = RunSucceeds(argv + 1); });
    if (!succeeded) {
      std::fprintf(stderr, "startup: %s failed\n", argv[1]);
      return 1;
    }
  }
  const auto [median, low, high] = mlrt::Estimate::Of(milliseconds);
  std::printf("median of %d runs: %.1f ms (95%% interval: %.1f to %.1f)\n",
              kRuns, median, low, high);
}
