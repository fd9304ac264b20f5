#include "runtime/value/dtype.h"

#include "absl/log/log.h"

namespace mlrt::internal {

void UnexpectedDType(DType dtype) {
  LOG(FATAL) << "no code here handles the element type " << dtype;
}

}  // namespace mlrt::internal
