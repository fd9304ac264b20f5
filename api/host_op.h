// Ops that a host adds to the built-in ones.
//
//   mlrt::HostOp lookup = {
//       .name = "lookup",
//       .inputs = {{mlrt::DType::kI64}},
//       .outputs = {{mlrt::DType::kF32}},
//       .start = [&](mlrt::OpCall call) { store.FetchLater(std::move(call)); },
//   };
//   mlrt::Program::Load("model.mlrt", {lookup});

#ifndef MLRT_API_HOST_OP_H_
#define MLRT_API_HOST_OP_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "value.h"

namespace mlrt {
inline namespace v2 {

// One call of a host's op. Copies share it, and any thread may keep one, even
// past the end of the run. If the last goes without an answer, the call fails.
class OpCall {
 public:
  const std::vector<Tensor>& inputs() const;
  // Only the first answer counts. One that comes too late is dropped.
  void Complete(absl::StatusOr<std::vector<Tensor>> outputs) const;
  // Sets what to do if the run gives up on the call before it is answered. If
  // it has already, the hook runs at once.
  void OnCancel(std::function<void()> hook) const;

 private:
  friend struct Access;
  struct Impl;
  explicit OpCall(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

struct TensorType {
  DType dtype = DType::kF32;
  // A dimension is -1 where it may vary, and the shape is absent if the rank
  // may.
  std::optional<std::vector<int64_t>> shape;
};

struct HostOp {
  // Letters, digits and '_'. It shadows a built-in op of the same name.
  std::string name;
  std::vector<TensorType> inputs;
  std::vector<TensorType> outputs;
  // Without effects, the outputs must follow from the inputs alone: calls may
  // overlap, be repeated, be merged, or be left out. With effects, each call is
  // made once, in serial order, after all earlier work has succeeded.
  bool has_effects = false;
  // Answers at once, or keeps the call and answers later. It holds one of the
  // run's threads until it returns. If it throws, the call fails.
  std::function<void(OpCall)> start;
};

using HostOps = std::vector<HostOp>;

}  // namespace v2
}  // namespace mlrt

#endif  // MLRT_API_HOST_OP_H_
