#ifndef MLRT_COMPILER_TENSORFLOW_CHECKPOINT_H_
#define MLRT_COMPILER_TENSORFLOW_CHECKPOINT_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/tensorflow/sorted_table.h"
#include "runtime/value/value.h"

namespace mlrt::internal::tensorflow {

class BundleEntry;

// The tensors in PREFIX.index and its shards, PREFIX.data-00000-of-00002 and so
// on.
class Checkpoint {
 public:
  static absl::StatusOr<Checkpoint> Open(const std::string& prefix);

  // Verifies the checksums of what it reads. `part` is empty for the whole
  // tensor, or as in RestoreV2: "10 4 5,2:-" is rows 5 and 6 of a 10 by 4
  // matrix.
  absl::StatusOr<Value> Read(std::string_view name, std::string_view part);

 private:
  absl::Status FindEntry(std::string_view key, BundleEntry& entry) const;
  absl::StatusOr<Value> ReadStored(const BundleEntry& entry);

  std::string prefix_;

  SortedTable entries_;
  int num_shards_ = 0;
  std::map<int, uint64_t> bytes_read_;  // By shard.
};

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_CHECKPOINT_H_
