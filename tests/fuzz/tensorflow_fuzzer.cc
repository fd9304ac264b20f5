// The input is a GraphDef or a saved_model.pb. It is imported, optimized and
// run. Fields that neither format has give its checkpoint and the options.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "tests/fuzz/model_files.h"
#include "tests/fuzz/proto_fields.h"
#include "tests/fuzz/try_model.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using mlrt::internal::AllBytes;
  enum Field : uint64_t { kCheckpoint = 1000, kFeed, kFetch };
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const mlrt::internal::ScratchFolder folder;
  const std::string checkpoint =
      mlrt::internal::LastField(input, kCheckpoint).bytes;
  if (!checkpoint.empty()) mlrt::internal::WriteCheckpoint(folder, checkpoint);
  // A SavedModel begins with its version.
  mlrt::internal::TryModel(
      folder.Write(input.starts_with('\x08') ? "saved_model.pb" : "model.pb",
                   input),
      {.feeds = AllBytes(input, kFeed), .fetches = AllBytes(input, kFetch)});
  return 0;
}
