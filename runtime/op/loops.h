// What an op tells of itself so that it can be fused.

#ifndef MLRT_RUNTIME_OP_LOOPS_H_
#define MLRT_RUNTIME_OP_LOOPS_H_

#include <cstdint>

#include "runtime/value/shape.h"

namespace mlrt::internal {

// Within these, a fused op runs a plan of loops. They bound the tensors that
// its body reads and computes, and the bytes that it computes for one row or
// reads from one row of an operand.
inline constexpr int kMostFusedTensors = 64;
inline constexpr int64_t kMostFusedRowBytes = 32 << 10;

// A dense block of results, and how each operand is laid over it.
struct Grid {
  // Elements from one row to the next, and from one column to the next.
  struct Steps {
    int32_t row;
    int32_t column;  // 0 or 1.
  };

  int32_t rows;  // Both are at least 1.
  int32_t columns;
  Steps operands[3];
};

// No output may overlap an input.
using UnaryLoop = void (*)(const void* x, void* out, int64_t count);
using BinaryLoop = void (*)(const void* a, const void* b, void* out,
                            const Grid& grid);
using TernaryLoop = void (*)(const void* a, const void* b, const void* c,
                             void* out, const Grid& grid);

// All that an elementwise op does, for given element types. The op's own kernel
// and a fused one call the same loop, and so give the same bits.
struct ElementLoop {
  // One of the three is set, by the number of operands.
  UnaryLoop unary = nullptr;
  // Its result serves any grid that has the column steps of this one, or with
  // `is_only_grid` just this one.
  BinaryLoop (*find_binary)(const Grid& grid, bool is_only_grid) = nullptr;
  TernaryLoop ternary = nullptr;
  double nanos_per_element = 0;
};

// How one result follows from operand 0, for an op that is not elementwise but
// can be fused.
struct Rearrangement {
  enum class Kind : uint8_t {
    kReshape,
    kSlice,  // A range of the last axis.
    // These reduce one run of neighboring axes.
    kSum,
    kMean,
    kMin,
    kMax,
  };

  bool is_reduction() const { return kind >= Kind::kSum; }
  // Whether each row of the result comes from the same row of operand 0, on
  // static shapes.
  bool KeepsRows(const Shape& x, const Shape& result) const {
    return !x.is_scalar() && !result.is_scalar() && x[0] == result[0] &&
           (kind != Kind::kSlice || x.rank() > 1) &&
           (!is_reduction() || kept[0] == x[0]);
  }

  Kind kind;
  int64_t start = 0;  // Of a slice.
  Shape kept;         // Of a reduction: operand 0's shape, with 1 on its axes.
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_OP_LOOPS_H_
