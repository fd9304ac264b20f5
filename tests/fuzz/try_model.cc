#include "tests/fuzz/try_model.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <vector>

namespace mlrt::internal {
namespace {

constexpr int64_t kLargestInput = 1 << 14;

void AbortIf(bool is_fault, const absl::Status& status) {
  if (!is_fault) return;
  std::cerr << status << '\n';
  std::abort();
}

// Its elements are zeros and ones, which are valid for every type and are
// within most ranges.
std::optional<mlrt::Tensor> SmallTensor(const Port& port) {
  std::vector<int64_t> shape = port.shape.value_or(std::vector<int64_t>{2, 2});
  int64_t count = 1;
  for (int64_t& dim : shape) {
    if (dim < 0) dim = 3;
    if (dim > kLargestInput) return std::nullopt;
    count *= dim;
    if (count > kLargestInput) return std::nullopt;
  }
  const size_t size = mlrt::SizeOf(port.dtype);
  std::vector<char> bytes(count * size);
  for (int64_t i = 0; i < count; i += 2) {
    // The top byte of a float makes it 2, where the lowest would be denormal.
    const bool is_float = port.dtype >= mlrt::DType::kF32;
    bytes[i * size + (is_float ? size - 1 : 0)] = is_float ? 0x40 : 1;
  }
  absl::StatusOr<mlrt::Tensor> tensor =
      mlrt::Tensor::Copy(port.dtype, shape, bytes.data());
  return tensor.ok() ? std::optional(*tensor) : std::nullopt;
}

}  // namespace

void TryModel(const std::string& path, const CompileOptions& options) {
  const absl::StatusOr<Program> program = LoadModel(path, options);
  AbortIf(absl::IsInternal(program.status()), program.status());
  if (!program.ok()) return;
  Values inputs;
  for (const Port& port : program->inputs()) {
    const std::optional<mlrt::Tensor> tensor = SmallTensor(port);
    if (!tensor) return;
    inputs.push_back({port.name, port.is_list
                                     ? mlrt::Value(mlrt::List{*tensor, *tensor})
                                     : mlrt::Value(*tensor)});
  }
  static const Runtime* const kRuntime = new Runtime({.threads = 1});
  const absl::Status status =
      kRuntime
          ->Run(*program, inputs,
                {.timeout = absl::Milliseconds(10), .max_memory = 4 << 20})
          .status();
  AbortIf(absl::IsInternal(status), status);
}

}  // namespace mlrt::internal
