// The files that a fuzzer's input stands for.

#ifndef MLRT_TESTS_FUZZ_MODEL_FILES_H_
#define MLRT_TESTS_FUZZ_MODEL_FILES_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace mlrt::internal {

// A new folder, which is removed along with this.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  // Returns the file's path. `name` may be in a subfolder.
  std::string Write(std::string_view name, std::string_view bytes) const;

 private:
  std::string path_;
};

// A checkpoint is described by a message with these fields, so that its
// checksums are right whatever is mutated. model_seeds.py writes them.
enum CheckpointField : uint64_t {
  kEntry = 1,  // Its key is field 1, and its value field 2.
  kShard = 2,
  kEntriesPerBlock = 3,
  kIsCompressed = 4,
  kDamage = 5,  // Field 2 goes into the index at the offset in field 1.
  kPartToRead = 6,
};

// Writes the folder "variables", and returns the checkpoint's prefix.
std::string WriteCheckpoint(const ScratchFolder& folder,
                            std::string_view description);

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_FUZZ_MODEL_FILES_H_
