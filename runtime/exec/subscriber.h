#ifndef MLRT_RUNTIME_EXEC_SUBSCRIBER_H_
#define MLRT_RUNTIME_EXEC_SUBSCRIBER_H_

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/bytecode/module.h"
#include "runtime/exec/answer.h"

namespace mlrt::internal {

// The instructions that add to a list that is an output, and for each the
// indices of those outputs. Each is inside one loop and no more, apart from
// loops `within_step`.
using Taps = absl::flat_hash_map<const Instruction*, std::vector<int>>;

// Gets what the taps add, an iteration at a time, in serial order.
class Subscriber {
 public:
  virtual bool Wants(int output) const = 0;
  // `rows` has a tensor or none for each output. The run goes on once `go_on`
  // is given. If that is an error, the run stops with it.
  virtual void Deliver(std::vector<Value> rows,
                       std::shared_ptr<Answer> go_on) = 0;

 protected:
  ~Subscriber() = default;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_EXEC_SUBSCRIBER_H_
