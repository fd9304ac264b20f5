// Linear quantization, and the products of quantized tensors, which are exact
// in i32.

#include "compiler/compose/checks.h"
#include "compiler/onnx/node.h"
#include "compiler/onnx/windows.h"

namespace mlrt::internal::onnx {
namespace {

constexpr std::string_view kName = "a scale or zero point";

// Shapes a scale or a zero point so that it broadcasts against `x`. It has one
// element, or one for each index along `axis`, or already has the rank of `x`.
Expr Spread(Expr parameter, Expr x, int64_t axis) {
  const Expr one = x.Int(1);
  return Choose(
      SameSize(Size(parameter), one), [&] { return ToScalar(parameter); },
      [&] {
        return Choose(
            SameSize(Rank(parameter), one),
            [&] {
              return AlongAxis(WithDims(parameter, {Dim(x, axis)}, kName), x,
                               axis);
            },
            [&] { return BroadcastingTo(parameter, x, kName); });
      });
}

// The same by the attributes of QuantizeLinear and DequantizeLinear.
Expr SpreadByAttributes(Node& node, Expr parameter, Expr x) {
  const int64_t axis = node.Int("axis", 1);
  const int64_t block_size = node.Int("block_size", 0);
  if (block_size <= 0) return Spread(parameter, x, axis);
  const Expr block = x.Int(block_size);
  const Expr length = Dim(x, axis);
  parameter = Require(
      parameter, SameSize(Dim(parameter, axis), (length + block - 1) / block),
      "there must be one scale or zero point for each block");
  return WithShapeOf(Gather(parameter, Iota(length) / block, axis), x, kName);
}

void LowerQuantizeLinear(Node& node) {
  const Expr x = Cast(node.input(0), DType::kF32);
  const Expr scale =
      SpreadByAttributes(node, Cast(node.input(1), DType::kF32), x);
  Expr zero = node.optional_input(2);
  zero = zero ? SpreadByAttributes(node, zero, x)
              : node.Constant(
                    Value::Zero(node.ElementType("output_dtype", DType::kU8)));
  const DType precision = node.ElementType("precision", node.source_dtype(1));
  if (!IsHalf(precision)) return node.Return(Op("quantize", {x, scale, zero}));
  // The quotient's own rounding can decide which integer is nearest.
  const Expr quotient = Cast(Cast(x / scale, precision), DType::kF32);
  node.Return(Op("quantize", {quotient, x.Like(1), zero}));
}

void LowerDequantizeLinear(Node& node) {
  Expr x = Cast(node.input(0), DType::kF32);
  if (const Expr zero = node.optional_input(2)) {
    x = x - SpreadByAttributes(node, Cast(zero, DType::kF32), x);
  }
  node.SetOutput(0, x * SpreadByAttributes(node, node.input(1), x),
                 node.ElementType("output_dtype", node.source_dtype(1)));
}

void LowerDynamicQuantizeLinear(Node& node) {
  const Expr x = node.input(0);
  const Expr low = Op("min", {Op("reduce_min", {x}), 0});
  const Expr span = Op("max", {Op("reduce_max", {x}), 0}) - low;
  const Expr scale = Op("where", {Op("equal", {span, 0}), 1, span / 255});
  const Expr zero = Op("quantize", {Op("neg", {low}), scale,
                                    node.Constant(Value::Zero(DType::kU8))});
  node.Return({Op("quantize", {x, scale, zero}), scale, zero});
}

// `x` less its zero point, which may be absent or vary along `axis`.
Expr Centered(Expr x, Expr zero, int64_t axis) {
  const Expr wide = Cast(x, DType::kI32);
  return zero ? wide - Spread(Cast(zero, DType::kI32), x, axis) : wide;
}

// Quantizes `sums`, whose unit is `unit`, by the node's inputs 6 and 7.
Expr Requantize(Node& node, Expr sums, Expr unit) {
  const Expr real = Cast(sums, DType::kF32) * (unit / ToScalar(node.input(6)));
  return Op("quantize", {real, real.Like(1), ToScalar(node.input(7))});
}

Expr IntegerMatMul(Expr a, Expr a_zero, Expr b, Expr b_zero) {
  return Op("matmul", {Centered(a, a_zero, -2), Centered(b, b_zero, -1)});
}

void LowerMatMulInteger(Node& node) {
  node.Return(IntegerMatMul(node.input(0), node.optional_input(2),
                            node.input(1), node.optional_input(3)));
}

void LowerQLinearMatMul(Node& node) {
  const Expr sums =
      IntegerMatMul(node.input(0), node.input(2), node.input(3), node.input(5));
  node.Return(Requantize(
      node, sums,
      Spread(node.input(1), sums, -2) * Spread(node.input(4), sums, -1)));
}

Expr IntegerConv(Node& node, Expr x_zero, Expr weights, Expr weights_zero,
                 Expr bias) {
  return Op("conv",
            {Centered(node.input(0), x_zero, 1),
             Centered(weights, weights_zero, 0), bias},
            ConvAttributes(node));
}

void LowerConvInteger(Node& node) {
  node.Return(IntegerConv(node, node.optional_input(2), ConvWeights(node, 1),
                          node.optional_input(3), {}));
}

void LowerQLinearConv(Node& node) {
  const Expr sums = IntegerConv(node, node.input(2), ConvWeights(node, 3),
                                node.input(5), node.optional_input(8));
  node.Return(Requantize(
      node, sums, ToScalar(node.input(1)) * Spread(node.input(4), sums, 1)));
}

constexpr Lowering kLowerings[] = {
    {"ConvInteger", 10, LowerConvInteger, kConvAttributes},
    {"DequantizeLinear", 10, LowerDequantizeLinear,
     "axis block_size output_dtype=TYPE"},
    {"DynamicQuantizeLinear", 11, LowerDynamicQuantizeLinear},
    {"MatMulInteger", 10, LowerMatMulInteger},
    {"QLinearConv", 10, LowerQLinearConv, kConvAttributes},
    {"QLinearMatMul", 10, LowerQLinearMatMul},
    {"QuantizeLinear", 10, LowerQuantizeLinear,
     "axis block_size output_dtype=TYPE precision=TYPE saturate"},
};

}  // namespace

absl::Span<const Lowering> QuantizeLowerings() { return kLowerings; }

}  // namespace mlrt::internal::onnx
