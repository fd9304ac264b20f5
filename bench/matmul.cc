// Our matrix product beside OpenBLAS's, on one thread with warm caches. The two
// take turns, so `vs_openblas` (our time over its time) is steady under noise.
//
//   OPENBLAS_NUM_THREADS=1 ./bazelw run //bench:matmul

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <random>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "benchmark/benchmark.h"
#include "kernels/builtin_ops.h"
#include "runtime/op/kernel.h"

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

Value RandomFloats(const Shape& shape) {
  Value tensor = Value::Allocate(DType::kF32, shape, nullptr).value();
  std::minstd_rand random(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::generate_n(tensor.mutable_data<float>(), shape.num_elements(),
                  [&] { return uniform(random); });
  return tensor;
}

// An op on random operands that is prepared once, as in a loop.
class PreparedOp final : public KernelHost {
 public:
  PreparedOp(std::string_view name, const Shape& x, const Shape& weights,
             const Attributes& attributes, bool constant_weights)
      : registers_{RandomFloats(x), RandomFloats(weights), Value()} {
    const OpDef& op = *BuiltinOps().Find(name);
    const OperandInfo operands[] = {
        {Type::Of(registers_[0]), &registers_[0], false},
        {Type::Of(registers_[1]), &registers_[1], constant_weights}};
    Type result;
    CHECK_OK(ApplyTypeRule(op, attributes, operands, {&result, 1}));
    RuleContext rules(op, attributes, operands, {&result, 1});
    CHECK_OK(ApplyShapeRule(rules));
    if (constant_weights) packed_ = op.pack(rules).value();
    PrepareContext context(rules, packed_.get(), kernel_);
    CHECK_OK(op.prepare(context));
    registers_[2] = RandomFloats(result.shape);
    call_.Select(kSlots, kSlots + 2, 0);
  }

  void Run() { CHECK(kernel_(call_)); }
  float* data(int i) { return registers_[i].mutable_data<float>(); }

  absl::Status CheckForStop() override { return absl::OkStatus(); }
  absl::Status ParallelFor(int64_t count,
                           absl::FunctionRef<void(int64_t)> tile) override {
    for (int64_t i = 0; i < count; ++i) tile(i);
    return absl::OkStatus();
  }

 private:
  static constexpr uint32_t kSlots[] = {0, 1, 2};

  Value registers_[3];
  std::shared_ptr<const PackedConstant> packed_;
  Kernel kernel_;
  KernelCall call_{registers_, this, nullptr};
};

template <typename Function>
double SecondsPerCall(int64_t calls, Function function) {
  function();  // The other side has just filled the caches.
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < calls; ++i) function();
  const std::chrono::duration<double> time =
      std::chrono::steady_clock::now() - start;
  return time.count() / static_cast<double>(calls);
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void Matmul(benchmark::State& state, bool constant, bool transposed) {
  const int m = static_cast<int>(state.range(0));
  const int k = static_cast<int>(state.range(1));
  const int n = static_cast<int>(state.range(2));
  const Shape b = transposed ? Shape{n, k} : Shape{k, n};
  const int b_rows = static_cast<int>(b[0]);
  const int b_columns = static_cast<int>(b[1]);
  PreparedOp op("matmul", {m, k}, b, {{"transpose_b", int64_t{transposed}}},
                constant);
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
  const int64_t calls = 1 + (int64_t{1} << 22) / (int64_t{m} * k * n);
  std::vector<double> times;
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    times.push_back(SecondsPerCall(calls, [&] { op.Run(); }));
    ratios.push_back(times.back() / SecondsPerCall(calls, openblas));
    state.SetIterationTime(times.back());
  }
  state.counters["gflops"] = 2e-9 * m * k * n / Median(std::move(times));
  state.counters["vs_openblas"] = Median(std::move(ratios));
}

// What a decoder pays at each step, as its keys grow.
void Prepare(benchmark::State& state) {
  const OpDef& op = *BuiltinOps().Find("matmul");
  const Attributes attributes = {{"transpose_b", int64_t{1}}};
  const OperandInfo operands[] = {{Type::TensorOf(DType::kF32, {1, 128})},
                                  {Type::TensorOf(DType::kF32, {100, 128})}};
  Type result = Type::TensorOf(DType::kF32);
  Kernel kernel;
  while (state.KeepRunning()) {
    RuleContext rules(op, attributes, operands, {&result, 1});
    CHECK_OK(ApplyShapeRule(rules));
    PrepareContext context(rules, nullptr, kernel);
    CHECK_OK(op.prepare(context));
  }
}

void Conv(benchmark::State& state, const Shape& x, const Shape& weights,
          int64_t stride, int64_t pad) {
  using Ints = std::vector<int64_t>;
  const size_t rank = x.rank() - 2;
  PreparedOp op("conv", x, weights,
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
  family->ArgNames({"m", "k", "n"})->UseManualTime()->Iterations(15);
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
  benchmark::RegisterBenchmark("prepare", Prepare)->MinTime(0.02);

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
