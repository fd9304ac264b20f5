// The shapes and layouts of the operands of `attention`.

#ifndef MLRT_KERNELS_ATTENTION_OPERANDS_H_
#define MLRT_KERNELS_ATTENTION_OPERANDS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "runtime/op/kernel.h"
#include "runtime/op/rule_context.h"

namespace mlrt::internal::attention {

enum Operand : uint8_t {
  kQueries,
  kKeys,
  kValues,
  kBias,
  kVisible,
  kSpans,
  kNumKeys,
  kNumValues,
  kResult
};

// Whether the tensor is [batch, time, heads, size].
bool HasTimeFirst(const RuleContext& context, Operand operand);

// An operand's shape as [batch, heads, time, size]. That of the spans has a 1
// for the heads.
Shape StoredShape(const RuleContext& context, Operand operand);
// The same without a cache's spare room. Where a count is no constant, the time
// is unknown.
Shape ShapeByHead(const RuleContext& context, Operand operand);

// What the operands broadcast to. Any may be unknown.
struct Sizes {
  static absl::StatusOr<Sizes> Of(const RuleContext& context);

  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t key_size;
  int64_t value_size;
};

// The counts of a cache change with every token. So the kernel reads and checks
// them, and the op need not be prepared again.
class Counts {
 public:
  struct Keys {
    int64_t count;     // For each query.
    bool are_all_one;  // A single key broadcasts to that many.
  };

  explicit Counts(const RuleContext& context);

  bool are_given() const { return num_operands_ > kNumKeys; }
  absl::StatusOr<Keys> Read(const KernelCall& call) const;

 private:
  int num_operands_;
  int64_t stored_[2];  // Keys and values.
  int64_t in_masks_;
};

// Where an operand keeps its rows, in elements. Along an axis that broadcasts,
// the step is 0.
struct Steps {
  Steps() = default;
  Steps(const RuleContext& context, Operand operand, int64_t all_heads);

  int64_t Of(int64_t sample, int64_t head, int64_t time) const {
    return sample * per_sample + head / group * per_head + time * per_time;
  }

  int64_t per_sample = 0;
  int64_t per_head = 0;
  int64_t per_time = 0;
  int64_t per_element = 0;
  int64_t group = 1;  // How many of the result's heads share one of its own.
};

}  // namespace mlrt::internal::attention

#endif  // MLRT_KERNELS_ATTENTION_OPERANDS_H_
