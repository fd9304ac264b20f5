// Our matrix product beside OpenBLAS's, on one thread with warm caches. The two
// take turns, so `vs_openblas` (our time over its time) is steady under noise.
// `low` and `high` are the ends of its 95% interval.
//
//   OPENBLAS_NUM_THREADS=1 ./bazelw run //bench:matmul

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/pairs.h"
#include "bench/repeated_op.h"
#include "benchmark/benchmark.h"

// The toolchain has the library, for NumPy, but not its header.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void cblas_sgemm(int order, int transpose_a, int transpose_b, int m, int n,
                 int k, float alpha, const float* a, int lda, const float* b,
                 int ldb, float beta, float* c, int ldc);
void cblas_sgemv(int order, int transpose, int m, int n, float alpha,
                 const float* a, int lda, const float* x, int incx, float beta,
                 float* y, int incy);
}
// NOLINTEND(readability-identifier-naming)

namespace mlrt::internal {
namespace {

constexpr int kBlasRowMajor = 101;
constexpr int kBlasPlain = 111;
constexpr int kBlasTransposed = 112;

void Matmul(benchmark::State& state, bool constant, bool transposed) {
  const int m = static_cast<int>(state.range(0));
  const int k = static_cast<int>(state.range(1));
  const int n = static_cast<int>(state.range(2));
  const Shape b = transposed ? Shape{n, k} : Shape{k, n};
  const int b_rows = static_cast<int>(b[0]);
  const int b_columns = static_cast<int>(b[1]);
  RepeatedOp op("matmul", {RandomFloats({m, k}), RandomFloats(b)},
                {{"transpose_b", int64_t{transposed}}}, constant);
  const auto openblas = [&] {
    if (m == 1) {
      cblas_sgemv(kBlasRowMajor, transposed ? kBlasPlain : kBlasTransposed,
                  b_rows, b_columns, 1, op.data(1), b_columns, op.data(0), 1, 0,
                  op.data(2), 1);
    } else {
      cblas_sgemm(kBlasRowMajor, kBlasPlain,
                  transposed ? kBlasTransposed : kBlasPlain, m, n, k, 1,
                  op.data(0), k, op.data(1), b_columns, 0, op.data(2), n);
    }
  };
  // Small products go many at a time, so that reading the clock does not count.
  const int64_t calls = 1 + (int64_t{1} << 20) / (int64_t{m} * k * n);
  const auto repeated = [calls](auto product) {
    return [=] {
      for (int64_t i = 0; i < calls; ++i) product();
    };
  };
  while (state.KeepRunning()) {
    const Comparison result =
        Compare(repeated([&] { op.Run(); }), repeated(openblas), /*pairs=*/15,
                /*seconds_each=*/0.005);
    const double seconds = result.first_seconds / static_cast<double>(calls);
    state.SetIterationTime(seconds);
    state.counters["gflops"] = 2e-9 * m * k * n / seconds;
    state.counters["vs_openblas"] = result.ratio.median;
    state.counters["low"] = result.ratio.low;
    state.counters["high"] = result.ratio.high;
  }
}

void Conv(benchmark::State& state, const Shape& x, const Shape& weights,
          int64_t stride, int64_t pad) {
  using Ints = std::vector<int64_t>;
  const size_t rank = x.rank() - 2;
  RepeatedOp op("conv", {RandomFloats(x), RandomFloats(weights)},
                {{"strides", Ints(rank, stride)},
                 {"pads", Ints(2 * rank, pad)},
                 {"groups", x[1] / weights[1]}},
                true);
  while (state.KeepRunning()) op.Run();
}

void AddConv(const Shape& x, const Shape& weights, int64_t stride,
             int64_t pad) {
  benchmark::RegisterBenchmark(absl::StrCat("conv/", x, weights), Conv, x,
                               weights, stride, pad)
      ->MinTime(0.02);
}

void Add(const char* name, bool constant, bool transposed,
         const std::vector<std::vector<int64_t>>& sizes) {
  auto* family =
      benchmark::RegisterBenchmark(name, Matmul, constant, transposed);
  family->ArgNames({"m", "k", "n"})->UseManualTime()->Iterations(1);
  for (const std::vector<int64_t>& size : sizes) family->Args(size);
}

void AddBenchmarks() {
  std::vector<std::vector<int64_t>> sizes = {
      {1, 32, 32}, {1, 10, 10}, {1, 100, 128}, {32, 256, 256}};
  for (const auto& [k, n] : {std::pair(128, 512), {256, 1024}, {1000, 1000}}) {
    for (const int m : {1, 16, 256}) sizes.push_back({m, k, n});
  }
  Add("constant", true, false, sizes);
  Add("varying", false, false, sizes);
  Add("transposed", false, true,
      {{1, 128, 100},
       {1, 1000, 1000},
       {100, 128, 1},
       {128, 64, 128},
       {256, 256, 1024}});
  for (const int64_t samples : {1, 32}) {  // The front end of an audio model.
    AddConv({samples, 1, 640}, {258, 1, 256}, 128, 0);
    AddConv({samples, 129, 4}, {128, 129, 3}, 1, 1);
    AddConv({samples, 128, 4}, {64, 128, 3}, 2, 1);
    AddConv({samples, 64, 1}, {128, 64, 3}, 1, 1);
    AddConv({samples, 128, 1}, {1, 128, 1}, 1, 0);
  }
  AddConv({1, 3, 224, 224}, {32, 3, 3, 3}, 2, 1);
  AddConv({1, 64, 56, 56}, {64, 64, 3, 3}, 1, 1);
  AddConv({1, 512, 7, 7}, {512, 512, 3, 3}, 1, 1);
  AddConv({1, 64, 56, 56}, {256, 64, 1, 1}, 1, 0);
  AddConv({1, 128, 28, 28}, {128, 32, 3, 3}, 1, 1);
  AddConv({1, 128, 56, 56}, {128, 1, 3, 3}, 1, 1);
}

}  // namespace

}  // namespace mlrt::internal

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  mlrt::internal::AddBenchmarks();
  benchmark::RunSpecifiedBenchmarks();
}
