// Elementwise arithmetic, activations and products.

#include <algorithm>
#include <cmath>
#include <string>

#include "compiler/compose/activations.h"
#include "compiler/compose/einsum.h"
#include "compiler/tensorflow/graph_importer.h"
#include "compiler/tensorflow/node.h"

namespace mlrt::internal::tensorflow {
namespace {

template <Expr (*kFormula)(Expr)>
void LowerUnary(Node& node) {
  node.Return(kFormula(node.input(0)));
}

template <Expr (*kFormula)(Expr, Expr)>
void LowerBinary(Node& node) {
  node.Return(kFormula(node.input(0), node.input(1)));
}

Expr Square(Expr x) { return x * x; }
Expr Reciprocal(Expr x) { return 1 / x; }
Expr Rsqrt(Expr x) { return 1 / Op("sqrt", {x}); }
Expr Round(Expr x) { return IsInteger(x.dtype()) ? x : Op("round", {x}); }
Expr IsFinite(Expr x) {
  return Op("not", {Op("or", {Op("is_nan", {x}), Op("is_inf", {x})})});
}
Expr Relu6(Expr x) { return Clamp(x, 0, 6); }
Expr UnitElu(Expr x) { return Elu(x, 1); }
Expr Selu(Expr x) { return Elu(x, 1.6732632423543772) * 1.0507009873554805; }
Expr L2Loss(Expr x) { return Op("reduce_sum", {x * x}) / 2; }

Expr SquaredDifference(Expr x, Expr y) { return Square(x - y); }
Expr DivNoNan(Expr x, Expr y) { return UnlessZero(y, x / y); }
Expr MulNoNan(Expr x, Expr y) { return UnlessZero(y, x * y); }
Expr Xdivy(Expr x, Expr y) { return UnlessZero(x, x / y); }
Expr Xlogy(Expr x, Expr y) { return UnlessZero(x, x * Op("log", {y})); }

void LowerCheckNumerics(Node& node) {
  const Expr x = node.input(0);
  const std::string message = absl::StrCat(
      node.String("message"), ": the tensor has a NaN or an infinity");
  // As an assertion, it holds even if nothing reads its result.
  Expr& assertions =
      node.importer().flow().resources()[GraphImporter::kAssertions].value;
  assertions = RequireAll(assertions, IsFinite(x), message);
  node.Return(RequireAll(x, IsFinite(x), message));
}

void LowerPow(Node& node) {
  const Expr y = node.input(1);
  node.Return(
      Op("pow",
         {node.input(0),
          IsInteger(y.dtype()) ? NotNegative(y, "an integer's power") : y}));
}

bool AlwaysBroadcast(Expr a, Expr b) {
  if (a.rank() == 0 || b.rank() == 0 || a.id() == b.id()) return true;
  if (a.rank() < 0 || b.rank() < 0) return false;
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    const int64_t m = a.known_dim(axis);
    const int64_t n = b.known_dim(axis);
    if (m != 1 && n != 1 && (m != n || m == kUnknownDim)) return false;
  }
  return true;
}

// Without the error, shapes that do not broadcast give one bool.
void LowerEquality(Node& node) {
  const Expr a = node.input(0);
  const Expr b = node.input(1);
  if (node.Flag("incompatible_shape_error", true) || AlwaysBroadcast(a, b))
    return LowerDirectly(node);
  const Expr otherwise = node.Constant(Value::Of(node.op() == "NotEqual"));
  if (!Broadcast(a.type().shape, b.type().shape).ok())
    return node.Return(otherwise);
  node.Return(Choose(
      Broadcastable(AlignedShapes(ShapeOf(a), ShapeOf(b))),
      [&] { return Op(node.target(), {a, b}); }, [&] { return otherwise; }));
}

// TensorFlow clamps the count to the width.
void LowerShift(Node& node) {
  const Expr x = node.input(0);
  node.Return(Op(node.target(),
                 {x, Clamp(node.input(1), 0,
                           8.0 * static_cast<double>(SizeOf(x.dtype())) - 1)}));
}

// Each bound is a scalar, or has the shape of `x`. One that is NaN has no
// effect.
void LowerClip(Node& node) {
  const Expr x = node.input(0);
  const auto bound = [&](int i) {
    const Expr given = ReplaceNan(node.input(i), i == 1 ? -INFINITY : INFINITY);
    return Choose(
        SameSize(Rank(given), node.Int64(0)), [&] { return given; },
        [&] { return WithShapeOf(given, x); });
  };
  node.Return(Op("max", {Op("min", {x, bound(2)}), bound(1)}));
}

void LowerLeakyRelu(Node& node) {
  node.Return(LeakyRelu(node.input(0), node.Float("alpha", 0.2)));
}

void LowerBiasAdd(Node& node) {
  const Expr x = WithRankAtLeast(node.input(0), 2);
  const bool is_last = node.OneOf("data_format", {"NHWC", "NCHW"}) == "NHWC";
  node.Return(x + OneForEach(node.input(1), x, is_last ? -1 : 1));
}

// Our products take no integers of fewer than 32 bits. The low bits of a wider
// one are the same.
Expr Widened(Expr x) {
  return IsInteger(x.dtype()) && SizeOf(x.dtype()) < 4 ? Cast(x, DType::kI32)
                                                       : x;
}

void LowerMatMul(Node& node) {
  const bool is_batch = node.op() != "MatMul";
  Expr a = node.input(0);
  Expr b = node.input(1);
  a = is_batch ? WithRankAtLeast(a, 2) : WithRank(a, 2);
  b = is_batch ? WithRankAtLeast(b, 2) : WithRank(b, 2);
  if (node.op() == "BatchMatMul") {
    // The first version of the op does not broadcast.
    const auto batch = [](Expr x) { return Slice(ShapeOf(x), 0, 0, -2); };
    a = RequireAll(a, Op("equal", {WithShapeOf(batch(a), batch(b)), batch(b)}),
                   "the batch dimensions differ");
  } else if (node.op() == "BatchMatMulV3") {
    const DType result = node.ElementType("Tout");
    a = Cast(a, IsHalf(result) ? DType::kF32 : result);
    b = Cast(b, a.dtype());
  }
  if (node.Flag(is_batch ? "adj_x" : "transpose_a")) a = MoveAxis(a, -1, -2);
  const bool flips_b = node.Flag(is_batch ? "adj_y" : "transpose_b");
  node.Return(Cast(Op("matmul", {Widened(a), Widened(b)},
                      {{"transpose_b", int64_t{flips_b}}}),
                   a.dtype()));
}

void LowerEinsum(Node& node) {
  node.Return(Einsum(node.String("equation"), node.inputs()));
}

constexpr Lowering kLowerings[] = {
    {"Abs", LowerDirectly, "abs"},
    {"Acos", LowerDirectly, "acos"},
    {"Acosh", LowerDirectly, "acosh"},
    {"Add", LowerDirectly, "add"},
    {"AddV2", LowerDirectly, "add"},
    {"Asin", LowerDirectly, "asin"},
    {"Asinh", LowerDirectly, "asinh"},
    {"Atan", LowerDirectly, "atan"},
    {"Atanh", LowerDirectly, "atanh"},
    {"BatchMatMul", LowerMatMul},
    {"BatchMatMulV2", LowerMatMul},
    {"BatchMatMulV3", LowerMatMul},
    {"BiasAdd", LowerBiasAdd},
    {"BiasAddV1", LowerBiasAdd},
    {"BitwiseAnd", LowerDirectly, "and"},
    {"BitwiseOr", LowerDirectly, "or"},
    {"BitwiseXor", LowerDirectly, "xor"},
    {"Ceil", LowerDirectly, "ceil"},
    {"CheckNumerics", LowerCheckNumerics},
    {"ClipByValue", LowerClip},
    {"Cos", LowerDirectly, "cos"},
    {"Cosh", LowerDirectly, "cosh"},
    {"Div", LowerDirectly, "div"},
    {"DivNoNan", LowerBinary<DivNoNan>},
    {"Einsum", LowerEinsum},
    {"Elu", LowerUnary<UnitElu>},
    {"Equal", LowerEquality, "equal"},
    {"Erf", LowerDirectly, "erf"},
    {"Erfc", LowerDirectly, "erfc"},
    {"Exp", LowerDirectly, "exp"},
    {"Expm1", LowerDirectly, "expm1"},
    {"Floor", LowerDirectly, "floor"},
    {"FloorDiv", LowerDirectly, "floor_div"},
    {"FloorMod", LowerDirectly, "mod"},
    {"Greater", LowerDirectly, "greater"},
    {"GreaterEqual", LowerDirectly, "greater_equal"},
    {"Inv", LowerUnary<Reciprocal>},
    {"Invert", LowerDirectly, "not"},
    {"IsFinite", LowerUnary<IsFinite>},
    {"IsInf", LowerDirectly, "is_inf"},
    {"IsNan", LowerDirectly, "is_nan"},
    {"L2Loss", LowerUnary<L2Loss>},
    {"LeakyRelu", LowerLeakyRelu},
    {"LeftShift", LowerShift, "shift_left"},
    {"Less", LowerDirectly, "less"},
    {"LessEqual", LowerDirectly, "less_equal"},
    {"Log", LowerDirectly, "log"},
    {"Log1p", LowerDirectly, "log1p"},
    {"LogSoftmax", LowerDirectly, "log_softmax"},
    {"LogicalAnd", LowerDirectly, "and"},
    {"LogicalNot", LowerDirectly, "not"},
    {"LogicalOr", LowerDirectly, "or"},
    {"MatMul", LowerMatMul},
    {"Maximum", LowerDirectly, "max"},
    {"Minimum", LowerDirectly, "min"},
    {"Mod", LowerDirectly, "rem"},
    {"Mul", LowerDirectly, "mul"},
    {"MulNoNan", LowerBinary<MulNoNan>},
    {"Neg", LowerDirectly, "neg"},
    {"NotEqual", LowerEquality, "not_equal"},
    {"Pow", LowerPow},
    {"RealDiv", LowerDirectly, "div"},
    {"Reciprocal", LowerUnary<Reciprocal>},
    {"Relu", LowerDirectly, "relu"},
    {"Relu6", LowerUnary<Relu6>},
    {"RightShift", LowerShift, "shift_right"},
    {"Rint", LowerUnary<Round>},
    {"Round", LowerUnary<Round>},
    {"Rsqrt", LowerUnary<Rsqrt>},
    {"Selu", LowerUnary<Selu>},
    {"Sigmoid", LowerDirectly, "sigmoid"},
    {"Sign", LowerDirectly, "sign"},
    {"Sin", LowerDirectly, "sin"},
    {"Sinh", LowerDirectly, "sinh"},
    {"Softmax", LowerDirectly, "softmax"},
    {"Softplus", LowerDirectly, "softplus"},
    {"Softsign", LowerUnary<Softsign>},
    {"Sqrt", LowerDirectly, "sqrt"},
    {"Square", LowerUnary<Square>},
    {"SquaredDifference", LowerBinary<SquaredDifference>},
    {"Sub", LowerDirectly, "sub"},
    {"Tan", LowerDirectly, "tan"},
    {"Tanh", LowerDirectly, "tanh"},
    {"TruncateMod", LowerDirectly, "rem"},
    {"Xdivy", LowerBinary<Xdivy>},
    {"Xlogy", LowerBinary<Xlogy>},
};

}  // namespace

Lowerings MathLowerings() { return kLowerings; }

}  // namespace mlrt::internal::tensorflow
