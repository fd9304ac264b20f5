#ifndef MLRT_SERVER_BUFFER_BUDGET_H_
#define MLRT_SERVER_BUFFER_BUDGET_H_

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "absl/status/status.h"

namespace mlrt::server {

// Bounds the bytes of all the requests and responses that are in transit,
// however many clients there are.
class BufferBudget {
 public:
  explicit BufferBudget(int64_t max_request_size)
      : limit_(std::max(int64_t{512} << 20, 4 * max_request_size)) {}

  int64_t limit() const { return limit_; }

  // One message's share, which returns when this is destroyed.
  class Claim {
   public:
    explicit Claim(BufferBudget& budget) : budget_(budget) {}
    Claim(const Claim&) = delete;
    ~Claim() { Release(); }

    // A small message always gets room, so large ones cannot starve it. So does
    // a message that is alone.
    absl::Status GrowTo(int64_t bytes) {
      if (bytes <= std::max(bytes_, kSmallMessage)) return absl::OkStatus();
      const int64_t total = budget_.used_ += bytes - bytes_;
      bytes_ = bytes;
      if (total <= budget_.limit_ || total == bytes) return absl::OkStatus();
      Release();
      return absl::UnavailableError(
          "the server is overloaded: it holds too many large messages");
    }
    void Release() {
      if (bytes_ > 0) budget_.used_ -= bytes_;
      bytes_ = 0;
    }

   private:
    static constexpr int64_t kSmallMessage = 64 << 10;

    BufferBudget& budget_;
    int64_t bytes_ = 0;
  };

 private:
  const int64_t limit_;
  std::atomic<int64_t> used_ = 0;
};

}  // namespace mlrt::server

#endif  // MLRT_SERVER_BUFFER_BUDGET_H_
