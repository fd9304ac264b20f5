#ifndef MLRT_KERNELS_REDUCE_NATIVE_EXTREMES_H_
#define MLRT_KERNELS_REDUCE_NATIVE_EXTREMES_H_

#include "runtime/op/native/context.h"

namespace mlrt::internal {

// The native forms of `arg_max` and `arg_min`.
void NativeArgExtreme(NativeContext& context, bool greatest);

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_REDUCE_NATIVE_EXTREMES_H_
