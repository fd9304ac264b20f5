#ifndef MLRT_COMPILER_TENSORFLOW_KNOWN_INTEGERS_H_
#define MLRT_COMPILER_TENSORFLOW_KNOWN_INTEGERS_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/compose/expr.h"

namespace mlrt::internal::tensorflow {

// What is known of the small integer tensors that a graph computes its shapes,
// axes and indices with.
//
// TensorFlow passes as tensors what our ops need as attributes, and a vector
// such as [batch, 64] decides a shape that is partly static. So constants are
// computed, and the elements of other vectors are followed through the ops that
// only move them.
class KnownIntegers {
 public:
  explicit KnownIntegers(Function& function) : function_(function) {}

  // Looks at a new op. Returns true if that made its results constants, so that
  // it is not needed.
  bool Learn(const Instruction& op);

  // Element `i` of `vector`, as a scalar.
  Expr Element(Expr vector, int64_t i);
  // A shape that covers whatever `vector` holds.
  Shape AsShape(Expr vector);
  // Whether `vector` is 0, 1, 2 and so on.
  bool IsIota(Expr vector) const;

 private:
  bool Compute(const Instruction& op);
  // For each element of a small tensor, the id of a scalar that equals it, or
  // -1.
  Value ElementsOf(ValueId id);
  Value Follow(const Instruction& op);
  ValueId Scalar(DType dtype, int64_t value);
  const Value& constant(ValueId id) const {
    return function_.values[id].constant;
  }

  Function& function_;
  absl::flat_hash_map<ValueId, Value> elements_;
  absl::flat_hash_set<ValueId> iotas_;
};

}  // namespace mlrt::internal::tensorflow

#endif  // MLRT_COMPILER_TENSORFLOW_KNOWN_INTEGERS_H_
