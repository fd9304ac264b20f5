#include "api/seed_source.h"

#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "runtime/op/seed.h"

namespace mlrt::internal {

SeedSource::SeedSource(const Module& module) {
  for (const Function& function : module.functions) {
    Walk(function.body, [&](const Instruction& instruction) {
      if (instruction.opcode != Opcode::kOp || !instruction.op->is_random)
        return;
      const bool is_seeded =
          instruction.attributes.Find(kSeedAttribute) != nullptr;
      (is_seeded ? has_seeded_op_ : has_unseeded_op_) = true;
    });
  }
}

absl::StatusOr<uint64_t> SeedSource::Next() {
  uint64_t bits = 0;
  // A generator of our own would repeat itself in each forked child.
  if (has_unseeded_op_ && getentropy(&bits, sizeof(bits)) != 0)
    return absl::ErrnoToStatus(errno, "the system gives no random seed");
  bits >>= 1;
  return has_seeded_op_ ? SeedAt(place_in_series_++, bits) : bits;
}

}  // namespace mlrt::internal
