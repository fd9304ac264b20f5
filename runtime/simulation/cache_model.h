#ifndef MLRT_RUNTIME_SIMULATION_CACHE_MODEL_H_
#define MLRT_RUNTIME_SIMULATION_CACHE_MODEL_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace mlrt::internal {

// The constants that a virtual thread would have in the cache of its own core,
// which are those that it read last.
class CacheModel {
 public:
  // Returns whether it had them already.
  bool Scan(std::span<const std::byte> constants, int64_t capacity) {
    const bool had_them = std::erase_if(held_, [&](auto held) {
                            return held.data() == constants.data() &&
                                   held.size() == constants.size();
                          }) > 0;
    held_.insert(held_.begin(), constants);
    held_.erase(std::ranges::find_if(held_,
                                     [&](auto held) {
                                       capacity -= std::ssize(held);
                                       return capacity < 0;
                                     }),
                held_.end());
    return had_them;
  }

 private:
  std::vector<std::span<const std::byte>> held_;  // The latest is first.
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_SIMULATION_CACHE_MODEL_H_
