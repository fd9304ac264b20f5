// The operations that have vector code, on f32 and f64.

#ifndef MLRT_KERNELS_SIMD_VECTOR_OPS_H_
#define MLRT_KERNELS_SIMD_VECTOR_OPS_H_

#include <cstdint>

// X(Name, "name of the op"). kernels/simd/vector_math-inl.h defines each one.
#define MLRT_UNARY_VECTOR_OPS(X) \
  X(Neg, "neg")                  \
  X(Abs, "abs")                  \
  X(Relu, "relu")                \
  X(Sqrt, "sqrt")                \
  X(Floor, "floor")              \
  X(Ceil, "ceil")                \
  X(Round, "round")              \
  X(Exp, "exp")                  \
  X(Tanh, "tanh")                \
  X(Sigmoid, "sigmoid")

#define MLRT_BINARY_VECTOR_OPS(X) \
  X(Add, "add")                   \
  X(Sub, "sub")                   \
  X(Mul, "mul")                   \
  X(Div, "div")                   \
  X(Min, "min")                   \
  X(Max, "max")

namespace mlrt::internal::simd {

#define MLRT_ENUMERATOR(Name, text) k##Name,
enum class UnaryOp : uint8_t { MLRT_UNARY_VECTOR_OPS(MLRT_ENUMERATOR) };
enum class BinaryOp : uint8_t { MLRT_BINARY_VECTOR_OPS(MLRT_ENUMERATOR) };
#undef MLRT_ENUMERATOR

// Rough nanoseconds for one element of f32.
constexpr double NanosPerElement(UnaryOp op) {
  return op >= UnaryOp::kExp || op == UnaryOp::kSqrt ? 0.5 : 0.125;
}
constexpr double NanosPerElement(BinaryOp op) {
  return op == BinaryOp::kDiv ? 0.25 : 0.125;
}

}  // namespace mlrt::internal::simd

#endif  // MLRT_KERNELS_SIMD_VECTOR_OPS_H_
