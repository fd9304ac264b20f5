// Prints the median seconds of a call of one hand-written loop. FOLDER is named
// after the workload, and holds its inputs and weights as .npy files.
//
//   handwritten FOLDER serial|parallel SECONDS [RAW_RESULT_FILE]

#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "api/tensor_files/npy.h"
#include "api/value.h"
#include "bench/compare/handwritten.h"
#include "bench/pairs.h"
#include "runtime/base/file.h"

namespace mlrt::internal {
namespace {

Value ReadNpy(const std::string& path) {
  const FileContents file = ReadFile(path).value();
  const mlrt::Tensor array =
      tensor_files::ParseNpy(file.bytes, file.owner).value();
  const DType dtype =
      array.dtype() == mlrt::DType::kF32 ? DType::kF32 : DType::kI64;
  return Value::CopyOf(dtype, Shape::From(array.shape()).value(), array.data(),
                       nullptr)
      .value();
}

void Run(const std::filesystem::path& folder, bool is_parallel, double seconds,
         const char* result_path) {
  Job job;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().extension() != ".npy") continue;
    job.tensors[file.path().stem()] = ReadNpy(file.path());
  }
  job.is_parallel = is_parallel;
  job.time = [&](const void* result, size_t bytes, const auto& call) {
    std::cout << MedianSeconds(call, seconds) << '\n';
    if (result_path == nullptr) return;
    const std::string_view raw(static_cast<const char*>(result), bytes);
    CHECK_OK(ReplaceFile(result_path, {raw}));
  };
  HandwrittenLoops().at(folder.filename())(job);
}

}  // namespace
}  // namespace mlrt::internal

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "usage: handwritten FOLDER serial|parallel SECONDS [FILE]\n";
    return 2;
  }
  mlrt::internal::Run(argv[1], std::string_view(argv[2]) == "parallel",
                      std::stod(argv[3]), argv[4]);
}
