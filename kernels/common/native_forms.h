// What the native forms of several families share. Each of these that takes a
// context leaves the op to its kernel if the tensors are too large.

#ifndef MLRT_KERNELS_COMMON_NATIVE_FORMS_H_
#define MLRT_KERNELS_COMMON_NATIVE_FORMS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "kernels/simd/vector_ops.h"
#include "runtime/op/native/context.h"

namespace mlrt::internal {

// ---- Ops that move elements. ----

// For an op whose result has the bytes of operand 0.
void NativeSameElements(NativeContext& context);

// For an op that only moves the elements of some operands, and whose others are
// known. Its own kernel shows where they go. Bit 63 also stands for any later
// operands.
void MoveElements(NativeContext& context, uint64_t moved_operands);
template <uint64_t kMovedOperands = 1>
void NativeMove(NativeContext& context) {
  MoveElements(context, kMovedOperands);
}

// The length of operand 0 along `axis`, which may be open.
native::Id LengthAlong(NativeContext& context, int axis);

// Whether operand 0 has axes, of which only the first may be open.
bool HasStaticRows(const NativeContext& context);

// Whether PickSlices() can serve operand 0 and the result.
bool CanPickSlices(const NativeContext& context, int axis);
// Adds to the routine's estimate, by which it polls, if reading operand 0 at
// that position could miss the cache.
void CountReadAt(NativeContext& context, native::Id position);
// Sets the result to `length` slices of operand 0 from each of `positions` on,
// along `axis`. The caller has guarded them.
void PickSlices(NativeContext& context, int axis,
                absl::Span<const native::Id> positions, int64_t length);
// Sets the result to runs of `length` elements of operand 0, which start at
// `positions` times `unit`. It must be small, or one run.
void PickRuns(NativeContext& context, absl::Span<const native::Id> positions,
              int64_t unit, int64_t length);

// ---- Elementwise ops. ----

// Integers are computed one by one, and more than this are left to a loop.
inline constexpr int64_t kMostNativeIntegers = 64;

// Operand `i`, broadcast to the result's shape.
native::Elements Broadcast(const NativeContext& context, int i);

// These run the arithmetic of the vector loops.
native::Elements MapFloats(native::Builder& builder, simd::UnaryOp op,
                           DType dtype, const native::Elements& x);
native::Elements MapFloats(native::Builder& builder, simd::BinaryOp op,
                           DType dtype, const native::Elements& a,
                           const native::Elements& b);
// `a` where `mask` holds, and otherwise `b`.
native::Elements SelectFloats(native::Builder& builder, DType dtype,
                              const native::Elements& mask,
                              const native::Elements& a,
                              const native::Elements& b);
void NativeFloats(NativeContext& context, simd::UnaryOp op);
void NativeFloats(NativeContext& context, simd::BinaryOp op);

// Gives `function` each element of the operands, as an integer. Its result
// wraps around.
void NativeIntegers(
    NativeContext& context,
    absl::FunctionRef<native::Id(native::Builder&, const native::Id*)>
        function);

// Calls the op's element loop, which cannot fail.
void NativeElementLoop(NativeContext& context);

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_COMMON_NATIVE_FORMS_H_
