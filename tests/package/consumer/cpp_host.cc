// A host outside the repository. It prints the steps of examples/collatz.mlasm.

#include <cstdint>
#include <iostream>

#include "mlrt/mlrt.h"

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
  const mlrt::Values outputs =
      mlrt::Runtime({.threads = 2})
          .Run(*program, {{"n", mlrt::Tensor::Scalar<int64_t>(6)}},
               {.timeout = absl::Minutes(1), .parallel_iterations = 2})
          .value();
  for (int64_t steps : mlrt::FindTensor(outputs, "steps")->values<int64_t>())
    std::cout << steps << "\n";
}
