#ifndef MLRT_COMPILER_TENSORFLOW_SORTED_TABLE_H_
#define MLRT_COMPILER_TENSORFLOW_SORTED_TABLE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace mlrt::internal::tensorflow {

using SortedTable = std::map<std::string, std::string, std::less<>>;

// Reads a file in LevelDB's table format, as a checkpoint's index is, and
// verifies its checksums.
absl::StatusOr<SortedTable> ReadSortedTable(std::string_view bytes);

// The CRC-32C of `bytes`, in the form that tables and checkpoints store.
uint32_t MaskedChecksum(std::string_view bytes);

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_SORTED_TABLE_H_
