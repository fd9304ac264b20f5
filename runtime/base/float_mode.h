#ifndef MLRT_RUNTIME_BASE_FLOAT_MODE_H_
#define MLRT_RUNTIME_BASE_FLOAT_MODE_H_

#include <cfenv>

namespace mlrt::internal {

// Gives this thread IEEE 754's default mode while it lives: rounding to
// nearest, subnormal numbers, and no traps. A host may have set another, and a
// thread that it starts inherits that.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    fegetmode(&saved_);
    fesetmode(FE_DFL_MODE);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { fesetmode(&saved_); }

 private:
  femode_t saved_;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_BASE_FLOAT_MODE_H_
