#ifndef MLRT_KERNELS_MATMUL_NATIVE_MATMUL_H_
#define MLRT_KERNELS_MATMUL_NATIVE_MATMUL_H_

#include <cstdint>

#include "runtime/op/op_def.h"

namespace mlrt::internal {

// As kernels/simd/gemm.h describes them. The last is the layout kDots.
enum class Summation : uint8_t { kOneChain, kInRuns, kInLanes };

// The native form of a `matmul`, if it is small.
void AddSmallProduct(NativeContext& context, Summation summation);

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_MATMUL_NATIVE_MATMUL_H_
