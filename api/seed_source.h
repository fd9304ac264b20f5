#ifndef MLRT_API_SEED_SOURCE_H_
#define MLRT_API_SEED_SOURCE_H_

#include <atomic>
#include <cstdint>

#include "absl/status/statusor.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// The seeds of one loaded program's runs, where the caller gives none.
// Thread-safe.
class SeedSource {
 public:
  explicit SeedSource(const Module& module);

  bool is_needed() const { return has_seeded_op_ || has_unseeded_op_; }
  // Below 2^63, so that it fits a signed integer too.
  absl::StatusOr<uint64_t> Next();

 private:
  bool has_seeded_op_ = false;
  bool has_unseeded_op_ = false;
  std::atomic<uint32_t> place_in_series_ = 0;
};

}  // namespace mlrt::internal

#endif  // MLRT_API_SEED_SOURCE_H_
