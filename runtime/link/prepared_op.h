#ifndef MLRT_RUNTIME_LINK_PREPARED_OP_H_
#define MLRT_RUNTIME_LINK_PREPARED_OP_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "runtime/link/code.h"
#include "runtime/op/kernel.h"

namespace mlrt::internal {

// One op in one frame, prepared for the shapes that it last saw. In memory it
// is followed by a tag for each operand (at least one), then by a Result for
// each result.
struct PreparedOp {
  // No value has this tag, so an op that has it is prepared before its next
  // call.
  static constexpr uint64_t kNoTag = ~uint64_t{0};

  struct Result {
    uint64_t tag;
    DType dtype;
    Shape shape;
  };

  static size_t NumTags(const Detail& op) {
    return std::max<size_t>(op.operands.size(), 1);
  }
  static size_t BytesFor(const Detail& op) {
    return sizeof(PreparedOp) + NumTags(op) * sizeof(uint64_t) +
           op.results.size() * sizeof(Result);
  }

  PreparedOp() { tags()[0] = kNoTag; }

  uint64_t* tags() { return reinterpret_cast<uint64_t*>(this + 1); }
  Result* results(size_t num_tags) {
    return reinterpret_cast<Result*>(tags() + num_tags);
  }

  // Applies the op's shape rule to its operands in `registers`, and binds a
  // kernel.
  absl::Status Prepare(const Function& function, const Value* registers,
                       const Detail& op);

  // The tag of the op's one result, if a call needs no other check: the types
  // fix the operands' shapes, and nothing needs tidying. Otherwise kNoTag.
  uint64_t settled_tag = kNoTag;
  const Register* operands = nullptr;
  Kernel kernel;
  int32_t cost = 0;  // Rough nanoseconds.
  bool fills_results = false;
  // Some operand that dies here is too large to keep, or the op works on a
  // list.
  bool needs_tidying = false;
  bool has_fixed_operands = false;  // Their tags need no check.
};

// An op's operands as they are in a frame, and its results, for its rules.
struct RuleArguments {
  RuleArguments(const Function& function, const Value* registers,
                const Detail& op);
  RuleContext context();

  const Instruction& instruction;
  const Body* const body;
  absl::InlinedVector<OperandInfo, 6> operands;
  absl::InlinedVector<Type, 4> results;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LINK_PREPARED_OP_H_
