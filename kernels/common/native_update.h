#ifndef MLRT_KERNELS_COMMON_NATIVE_UPDATE_H_
#define MLRT_KERNELS_COMMON_NATIVE_UPDATE_H_

#include <cstdint>
#include <functional>

#include "runtime/op/native/context.h"

namespace mlrt::internal {

// For the native form of an op whose result is operand 0 with some runs of
// elements replaced. It writes a buffer in place, chooses the lanes of a few
// vectors, or else writes a copy.
class NativeUpdate {
 public:
  struct Runs {
    int operand;  // That has their elements, one run after another.
    int64_t count;
    int64_t length;
    bool are_aligned = true;  // Each starts at a multiple of its length.
  };
  NativeUpdate(NativeContext& context, const Runs& runs);

  // Then only the first dimension of operand 0 may be open, and the other
  // operands are readable.
  bool is_possible() const { return is_possible_; }
  bool is_in_place() const { return is_in_place_; }

  // Gives what to write, from an update and what is there.
  using Combine = std::function<native::Elements(native::Elements,
                                                 const native::Elements&)>;
  // If it is possible. The positions count elements, and have been guarded.
  void SetResult(absl::Span<const native::Id> positions,
                 const Combine& combine = nullptr);

 private:
  void Choose(native::Id position, const native::Elements& run,
              const Combine& combine);
  void Store(native::Id position, native::Elements run, const Combine& combine);

  NativeContext& context_;
  native::Builder& builder_;
  const Runs runs_;
  bool is_in_place_ = false;
  bool is_possible_ = false;
  native::Tensor target_;
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_COMMON_NATIVE_UPDATE_H_
