// Reads and verifies .mlrt files, and runs those that pass.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/crc/crc32c.h"
#include "compiler/emit/writer.h"
#include "kernels/builtin_ops.h"
#include "runtime/base/status.h"
#include "runtime/bytecode/file_header.h"
#include "runtime/bytecode/reader.h"
#include "runtime/bytecode/verifier.h"
#include "tests/fuzz/module_mutator.h"
#include "tests/fuzz/program_checks.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace mlrt::internal {
namespace {

// Mends the size and the checksum first, so that damage gets past them.
absl::StatusOr<Module> Load(const uint8_t* data, size_t size) {
  const auto bytes = std::make_shared<std::string>(data, data + size);
  if (FileHeader header; size >= sizeof(header)) {
    std::memcpy(&header, data, sizeof(header));
    header.file_size = size;
    std::memcpy(bytes->data(), &header, sizeof(header));
    header.checksum = static_cast<uint32_t>(
        absl::ComputeCrc32c(std::string_view(*bytes).substr(kChecksumStart)));
    std::memcpy(bytes->data(), &header, sizeof(header));
  }
  MLRT_ASSIGN_OR_RETURN(Module module, ReadModule(*bytes, bytes, BuiltinOps()));
  MLRT_RETURN_IF_ERROR(Verify(module));
  return module;
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  MadeUp made_up(seed);
  if (made_up.OneIn(2)) return LLVMFuzzerMutate(data, size, max_size);
  if (const absl::StatusOr<Module> module = Load(data, size); module.ok()) {
    const std::string bytes = WriteModule(Mutate(*module, made_up)).value();
    if (bytes.size() <= max_size)
      return bytes.copy(reinterpret_cast<char*>(data), max_size);
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  absl::StatusOr<Module> module = Load(data, size);
  if (!module.ok()) return 0;
  // Text is slow, and the assembler's fuzzer tries all but the odd names.
  if (size % 8 == 1) CheckTextKeepsBytes(*module);
  CheckRuns(*std::move(module));
  return 0;
}

}  // namespace mlrt::internal
