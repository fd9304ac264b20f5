#ifndef MLRT_RUNTIME_EXEC_SUBSCRIBER_H_
#define MLRT_RUNTIME_EXEC_SUBSCRIBER_H_

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/bytecode/module.h"
#include "runtime/exec/answer.h"

namespace mlrt::internal {

// Where top-level loops collect outputs.
struct Taps {
  // The instructions that add to a list, and the outputs that the list becomes.
  absl::flat_hash_map<const Instruction*, std::vector<int>> outputs;
  // The bodies of their loops, each with its loop. A tap runs in the same
  // strand as the body.
  absl::flat_hash_map<const Region*, const Instruction*> bodies;
};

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
