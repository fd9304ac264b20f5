// How a run's seed reaches the random ops.
//
// Where the caller gives none, an op with a seed of its own must go through the
// same series after each load, while the others draw afresh. One number still
// repeats the whole run, because it holds the run's place in that series.

#ifndef MLRT_RUNTIME_OP_SEED_H_
#define MLRT_RUNTIME_OP_SEED_H_

#include <cstdint>
#include <string_view>

namespace mlrt::internal {

// A random op that has this attribute has a seed of its own.
inline constexpr std::string_view kSeedAttribute = "seed";
// Sets an op that has none apart from the others.
inline constexpr std::string_view kNodeAttribute = "node";

// Spreads each bit over the word. It is one-to-one, and 0 stays 0.
constexpr uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

// All that an op with a seed of its own sees of the run's.
constexpr uint32_t PlaceInSeries(uint64_t seed) {
  return static_cast<uint32_t>(seed ^ Scramble(seed >> 32));
}

// The seed that has the upper half of `bits`, and is at `place` in the series.
constexpr uint64_t SeedAt(uint32_t place, uint64_t bits) {
  return bits ^ PlaceInSeries(bits) ^ place;
}

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_OP_SEED_H_
