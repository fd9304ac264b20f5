#ifndef MLRT_RUNTIME_OP_BODY_H_
#define MLRT_RUNTIME_OP_BODY_H_

#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "runtime/base/status.h"
#include "runtime/op/attributes.h"
#include "runtime/op/op_def.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// The region of an op that `takes_body`, as its rules and kernel see it. It
// points into the module.
struct Body {
  // Each operand and result is an index into `values`. Results are neighbors
  // there.
  struct Node {
    absl::Status Blame(const absl::Status& error) const {
      const absl::Status named = WithContext(error, op->name);
      return location.empty() ? named : WithContext(named, location);
    }

    const OpDef* op;
    const Attributes* attributes;
    std::vector<int> operands;
    std::vector<int> results;
    std::string_view location;
  };
  struct Item {
    DType dtype;
    const Value* constant;  // Or null.
  };

  std::vector<Item> values;  // The first stand for the op's operands.
  std::vector<Node> nodes;
  std::vector<int> results;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_OP_BODY_H_
