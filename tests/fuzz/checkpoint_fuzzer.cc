// The input describes a checkpoint's index and shards (model_files.h). Each of
// its tensors is read, whole and in parts.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/tensorflow/checkpoint.h"
#include "tests/fuzz/model_files.h"
#include "tests/fuzz/proto_fields.h"

namespace mlrt::internal {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const ScratchFolder folder;
  absl::StatusOr<tensorflow::Checkpoint> checkpoint =
      tensorflow::Checkpoint::Open(WriteCheckpoint(folder, input));
  if (!checkpoint.ok()) return 0;
  std::vector<std::string> parts = AllBytes(input, kPartToRead);
  parts.emplace_back();
  for (const std::string& entry : AllBytes(input, kEntry)) {
    const std::string name = LastField(entry, 1).bytes;
    for (const std::string& part : parts)
      checkpoint->Read(name, part).IgnoreError();
  }
  return 0;
}

}  // namespace mlrt::internal
