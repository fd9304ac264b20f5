// As indices.h, for a routine. It gives up at an index that is out of range.

#ifndef MLRT_KERNELS_INDEX_NATIVE_INDICES_H_
#define MLRT_KERNELS_INDEX_NATIVE_INDICES_H_

#include <cstdint>
#include <vector>

#include "runtime/op/native/context.h"

namespace mlrt::internal {

// Whether operand 1 has so few indices that the rest may be called.
bool HasFewIndices(const NativeContext& context);

// The places along `axis` of operand 0 that operand 1 names.
std::vector<native::Id> NativeIndices(NativeContext& context, int axis,
                                      bool allow_negative = true);

// Where the runs start that an op picks from operand 0, counted in elements.
class NativeRuns {
 public:
  // At tuples that index the first axes.
  static NativeRuns AtTuples(NativeContext& context);
  static NativeRuns AtElements(NativeContext& context);

  // It is 0 if a routine cannot find them.
  int64_t count() const { return count_; }
  int64_t length() const { return length_; }
  std::vector<native::Id> Positions() const;

 private:
  explicit NativeRuns(NativeContext& context) : context_(context) {}

  NativeContext& context_;
  int axis_ = -1;  // For elements.
  int64_t count_ = 0;
  int64_t length_ = 1;
};

}  // namespace mlrt::internal

#endif  // MLRT_KERNELS_INDEX_NATIVE_INDICES_H_
