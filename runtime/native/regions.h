// Adds instructions to a routine, with the loops and branches among them.

#ifndef MLRT_RUNTIME_NATIVE_REGIONS_H_
#define MLRT_RUNTIME_NATIVE_REGIONS_H_

#include <cstddef>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/bytecode/module.h"
#include "runtime/native/routine.h"
#include "runtime/op/native/builder.h"

namespace mlrt::internal::native {

// Says which instruction an obstacle is at.
absl::Status Blame(const Instruction& instruction,
                   const absl::Status& obstacle);

inline Address ControlField(size_t offset) {
  return {Graph::kWorkspace, static_cast<int64_t>(offset)};
}

// Tensors that change from one iteration or branch to another.
class Variables {
 public:
  explicit Variables(Builder& builder) : builder_(builder) {}

  // Returns the tensor that the new variables hold.
  absl::StatusOr<Tensor> Add(const Tensor& initial);
  // For the tensors in the order in which they were added.
  absl::Status SetNext(const Tensor& next);
  // Makes an integer change with them.
  void SetNextInteger(Id variable, Id next);
  // Once all are set: whether a NaN among these elements would stay in one of
  // the variables for all later iterations.
  bool WouldKeepNan(const Elements& elements) const;
  // As Graph::Assign().
  Id Assign(Id condition = kNoId);

 private:
  // A node for each vector or integer of the tensor.
  std::vector<Id> Flatten(const Tensor& tensor);

  Builder& builder_;
  std::vector<Shape> shapes_;
  std::vector<Id> variables_;
  std::vector<Id> next_;
  // Of the variables that hold floats.
  struct Lanes {
    size_t variable;
    DType dtype;
    int64_t bytes;  // That hold elements.
  };
  std::vector<Lanes> floats_;
  size_t num_set_ = 0;
};

// Fails unless `next` is the same buffer as `first`, in the same shape.
absl::Status CheckSameBuffer(const Tensor& first, const Tensor& next);

class RegionLowering {
 public:
  struct Hooks {
    absl::FunctionRef<absl::StatusOr<PackedOperands>(const Instruction&)>
        packed;
    // Makes a value a constant of the routine, if it can be. Returns whether
    // that changed anything.
    absl::FunctionRef<bool(ValueId)> pin;
  };

  RegionLowering(const Function& function, Builder& builder, Hooks hooks)
      : function_(function), builder_(builder), hooks_(hooks) {}

  void Define(ValueId id, Tensor tensor) { tensors_[id] = std::move(tensor); }
  // The value has been defined, or is a constant.
  const Tensor& Get(ValueId id);
  // A condition, an index or a count.
  absl::StatusOr<Id> Selector(ValueId id);

  absl::Status Add(const Instruction& instruction);
  bool has_loops() const { return has_loops_; }

 private:
  absl::Status AddAll(const Region& region);
  absl::Status AddOp(const Instruction& op);
  absl::Status AddLoop(const Instruction& loop);
  absl::Status AddBranches(const Instruction& instruction);
  // The buffer as it is after code that may have written it.
  Tensor Renewed(Tensor buffer);
  // Adds to a field of the Control, and returns its new value.
  Id AddToField(size_t offset, Id amount);

  const Function& function_;
  Builder& builder_;
  const Hooks hooks_;
  absl::node_hash_map<ValueId, Tensor> tensors_;
  bool has_loops_ = false;
};

}  // namespace mlrt::internal::native

#endif  // MLRT_RUNTIME_NATIVE_REGIONS_H_
