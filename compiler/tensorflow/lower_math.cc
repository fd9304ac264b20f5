// Elementwise arithmetic, activations and products.

#include "compiler/compose/activations.h"
#include "compiler/compose/einsum.h"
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
Expr Erfc(Expr x) {
  return Cast(1 - Op("erf", {Cast(x, DType::kF64)}), x.dtype());
}
Expr Round(Expr x) { return IsInteger(x.dtype()) ? x : Op("round", {x}); }
Expr IsFinite(Expr x) {
  return Op("not", {Op("or", {Op("is_nan", {x}), Op("is_inf", {x})})});
}
Expr Relu6(Expr x) { return Clamp(x, 0, 6); }
Expr UnitElu(Expr x) { return Elu(x, 1); }
Expr Selu(Expr x) { return Elu(x, 1.6732632423543772) * 1.0507009873554805; }
Expr L2Loss(Expr x) { return Op("reduce_sum", {x * x}) / 2; }
Expr CheckNumerics(Expr x) {
  return Require(x, Op("reduce_min", {IsFinite(x)}),
                 "the tensor has a NaN or an infinity");
}

Expr UnlessZero(Expr tested, Expr result) {
  return Op("where", {Op("equal", {tested, 0}), 0, result});
}
Expr SquaredDifference(Expr x, Expr y) { return Square(x - y); }
Expr DivNoNan(Expr x, Expr y) { return UnlessZero(y, x / y); }
Expr MulNoNan(Expr x, Expr y) { return UnlessZero(y, x * y); }
Expr Xdivy(Expr x, Expr y) { return UnlessZero(x, x / y); }
Expr Xlogy(Expr x, Expr y) { return UnlessZero(x, x * Op("log", {y})); }

void LowerEquality(Node& node) {
  if (!node.Flag("incompatible_shape_error", true) &&
      node.input(0).rank() != 0 && node.input(1).rank() != 0) {
    const Shape a = node.input(0).type().shape;
    const Shape b = node.input(1).type().shape;
    // Shapes that are known not to broadcast give one bool. Any others that do
    // not are an error.
    if (!Broadcast(a, b).ok())
      return node.Return(node.Constant(Value::Of(node.op() == "NotEqual")));
  }
  LowerDirectly(node);
}

// TensorFlow clamps the count to the width.
void LowerShift(Node& node) {
  const Expr x = node.input(0);
  node.Return(Op(node.target(),
                 {x, Clamp(node.input(1), 0,
                           8.0 * static_cast<double>(SizeOf(x.dtype())) - 1)}));
}

void LowerClip(Node& node) {
  node.Return(
      Op("max", {Op("min", {node.input(0), node.input(2)}), node.input(1)}));
}

void LowerLeakyRelu(Node& node) {
  node.Return(LeakyRelu(node.input(0), node.Float("alpha", 0.2)));
}

void LowerBiasAdd(Node& node) {
  const Expr x = node.input(0);
  node.Return(
      x + AlongAxis(
              node.input(1), x,
              node.OneOf("data_format", {"NHWC", "NCHW"}) == "NCHW" ? 1 : -1));
}

void LowerMatMul(Node& node) {
  const bool is_batch = node.op() != "MatMul";
  Expr a = node.input(0);
  Expr b = node.input(1);
  if (!is_batch) {
    a = WithRank(a, 2);
    b = WithRank(b, 2);
  }
  if (node.op() == "BatchMatMulV3" &&
      (node.ElementType("Ta") != node.ElementType("Tout") ||
       node.ElementType("Tb") != node.ElementType("Tout"))) {
    return node.Refuse("BatchMatMulV3 of mixed types");
  }
  if (node.Flag(is_batch ? "adj_x" : "transpose_a")) a = MoveAxis(a, -1, -2);
  node.Return(Op("matmul", {a, b},
                 {{"transpose_b",
                   int64_t{node.Flag(is_batch ? "adj_y" : "transpose_b")}}}));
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
    {"BiasAddV1", LowerDirectly, "add"},
    {"BitwiseAnd", LowerDirectly, "and"},
    {"BitwiseOr", LowerDirectly, "or"},
    {"BitwiseXor", LowerDirectly, "xor"},
    {"Ceil", LowerDirectly, "ceil"},
    {"CheckNumerics", LowerUnary<CheckNumerics>},
    {"ClipByValue", LowerClip},
    {"Cos", LowerDirectly, "cos"},
    {"Cosh", LowerDirectly, "cosh"},
    {"Div", LowerDirectly, "div"},
    {"DivNoNan", LowerBinary<DivNoNan>},
    {"Einsum", LowerEinsum},
    {"Elu", LowerUnary<UnitElu>},
    {"Equal", LowerEquality, "equal"},
    {"Erf", LowerDirectly, "erf"},
    {"Erfc", LowerUnary<Erfc>},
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
    {"Pow", LowerDirectly, "pow"},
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
