// One op that is prepared once and called many times on one thread, as in a
// loop.

#ifndef MLRT_BENCH_REPEATED_OP_H_
#define MLRT_BENCH_REPEATED_OP_H_

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

// A tensor of f32 between -2 and 2, the same each time.
Value RandomFloats(const Shape& shape);

class RepeatedOp final : private KernelHost {
 public:
  // With `constant_weights`, operand 1 is a constant that the op packs.
  RepeatedOp(std::string_view name, std::vector<Value> operands,
             Attributes attributes, bool constant_weights = false,
             const Body* body = nullptr);
  RepeatedOp(const RepeatedOp&) = delete;
  RepeatedOp& operator=(const RepeatedOp&) = delete;

  // What a loop pays again whenever a shape changes.
  void Prepare();
  void Run() { CHECK(kernel_(call_)); }
  // The operands, and then the result.
  float* data(int i) { return registers_[i].mutable_data<float>(); }

 private:
  absl::Status CheckForStop() override { return absl::OkStatus(); }
  absl::Status ParallelFor(int64_t count,
                           absl::FunctionRef<void(int64_t)> tile) override;

  const OpDef& op_;
  const Attributes attributes_;
  const Body* const body_;
  std::vector<Value> registers_;
  std::vector<uint32_t> slots_;
  std::vector<OperandInfo> operands_;
  Type result_;
  std::shared_ptr<const PackedConstant> packed_;
  Kernel kernel_;
  KernelCall call_;
};

}  // namespace mlrt::internal

#endif  // MLRT_BENCH_REPEATED_OP_H_
