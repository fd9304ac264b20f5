#ifndef MLRT_COMPILER_TENSORFLOW_REFUSALS_H_
#define MLRT_COMPILER_TENSORFLOW_REFUSALS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/tensorflow/item.h"

namespace mlrt::internal::tensorflow {

// What a model uses and mlrt lacks. A refusal flows along the edges in place of
// a value, and is reported only if it reaches an output, a condition or an
// effect. So unused results of functions and loops need not be supported, and
// one message lists all that must be.
class Refusals {
 public:
  // A refusal that stands for `what`, unless that is empty, and for those among
  // `causes`.
  Item Add(std::string what, std::string where, const Items& causes);
  Item Join(const Items& causes) { return Add("", "", causes); }

  void Report(const Item& refused) { reported_.push_back(refused.index); }
  absl::Status status() const;

 private:
  struct Refusal {
    std::string what;
    std::string where;
    std::vector<int> causes;
  };

  std::vector<Refusal> all_;
  std::vector<int> reported_;
};

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_REFUSALS_H_
