// A host outside the repository. It prints the steps of examples/collatz.mlasm.

#include <cstdint>
#include <iostream>

#include "mlrt/mlrt.h"

#ifdef WITH_TBB
#include "mlrt/tbb_arena.h"
#endif

#ifdef WITH_COMPILER
#include "mlrt/compiler.h"
constexpr auto kLoad = [](const char* path) { return mlrt::LoadModel(path); };
#else
constexpr auto kLoad = [](const char* path) {
  return mlrt::Program::Load(path);
};
#endif

int main(int, char** argv) {
  const absl::StatusOr<mlrt::Program> program = kLoad(argv[1]);
  if (!program.ok()) {
    std::cerr << program.status() << "\n";
    return 1;
  }
#ifdef WITH_TBB
  tbb::task_arena arena(2);
  const mlrt::Runtime runtime = mlrt::RuntimeOn(arena);
#else
  const mlrt::Runtime runtime({.threads = 2});
#endif
  const mlrt::Values outputs =
      runtime
          .Run(*program, {{"n", mlrt::Tensor::Scalar<int64_t>(6)}},
               {.timeout = absl::Minutes(1), .parallel_iterations = 2})
          .value();
  for (int64_t steps : mlrt::FindTensor(outputs, "steps")->values<int64_t>())
    std::cout << steps << "\n";
}
