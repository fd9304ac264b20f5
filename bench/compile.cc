// The time from text to a loaded program, at two sizes, to show how it grows.
//
//   ./bazelw run //bench:compile

#include <string>

#include "absl/log/check.h"
#include "api/compiler.h"
#include "bench/large_programs.h"
#include "benchmark/benchmark.h"

namespace mlrt::internal {
namespace {

void Measure(benchmark::State& state, const LargeProgram& program) {
  const std::string text = program.make(static_cast<int>(state.range(0)));
  while (state.KeepRunning()) CHECK_OK(Assemble(text).status());
}

}  // namespace

}  // namespace mlrt::internal

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  for (const auto& program : mlrt::internal::LargePrograms()) {
    benchmark::RegisterBenchmark(program.name, mlrt::internal::Measure, program)
        ->Arg(12'500)
        ->Arg(50'000)
        ->Unit(benchmark::kMillisecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}
