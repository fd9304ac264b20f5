// The input is a .onnx file. It is imported, optimized and run.

#include <cstddef>
#include <cstdint>
#include <string>

#include "tests/fuzz/model_files.h"
#include "tests/fuzz/try_model.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const mlrt::internal::ScratchFolder folder;
  folder.Write("data/weights.bin", std::string(64, '\2'));
  mlrt::internal::TryModel(
      folder.Write("model.onnx", {reinterpret_cast<const char*>(data), size}));
  return 0;
}
