// A notation for composing ops, so that a lowering reads as its formula.
//
//   Expr Softsign(Expr x) { return x / (Op("abs", {x}) + 1); }
//
// Ranks are often unknown while a loop's body is built. The helpers here use
// what is known statically, and otherwise emit ops that find it out.

#ifndef MLRT_COMPILER_COMPOSE_EXPR_H_
#define MLRT_COMPILER_COMPOSE_EXPR_H_

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/ir/builder.h"

namespace mlrt::internal::inline compose {

using Ints = std::vector<int64_t>;

// A value in the function that is being built, or an absent operand.
class Expr {
 public:
  Expr() = default;
  Expr(Builder& builder, ValueId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }

  Builder& builder() const { return *builder_; }
  ValueId id() const { return id_; }
  Type type() const { return builder_->type(id_); }
  DType dtype() const { return builder_->dtype(id_); }
  int rank() const { return type().shape.rank(); }  // -1 if unknown.
  int64_t known_dim(int64_t axis) const;            // Or kUnknownDim.
  bool is_constant_bool(bool value) const;

  // Constants in the same function.
  Expr Constant(Value tensor) const;
  Expr Int(int64_t value) const;
  Expr Like(double value) const;  // A scalar of this value's element type.

 private:
  Builder* builder_ = nullptr;
  ValueId id_ = 0;
};
using Exprs = std::vector<Expr>;

// An argument of Op(). A number becomes a scalar with the element type of the
// last Expr among the operands, and Ints become an i64 vector.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Expr value) : expr(value) {}
  Operand(double value) : number(value), is_number(true) {}
  Operand(const Ints& values) : ints(&values) {}
  // NOLINTEND(google-explicit-constructor)

  Expr expr;
  const Ints* ints = nullptr;
  double number = 0;
  bool is_number = false;
};

// At least one operand is an Expr. Absent ones are left out.
Expr Op(std::string_view name, std::initializer_list<Operand> operands);
Expr Op(std::string_view name, std::initializer_list<Operand> operands,
        Attributes attributes);
Exprs MultiOp(std::string_view name, int num_results, const Exprs& operands,
              Attributes attributes);

Expr operator+(Operand a, Operand b);
Expr operator-(Operand a, Operand b);
Expr operator*(Operand a, Operand b);
Expr operator/(Operand a, Operand b);

ValueIds IdsOf(const Exprs& values);
Exprs ExprsOf(Builder& builder, const ValueIds& ids);

// Computes only one of two values. A constant condition emits no branch.
Expr Choose(Expr condition, absl::FunctionRef<Expr()> if_true,
            absl::FunctionRef<Expr()> if_false);
// Whether two i64 scalars are equal. It is a constant if both are.
Expr SameSize(Expr a, Expr b);
// `x`, in a run that fails with `message` unless `condition` holds.
Expr Require(Expr x, Expr condition, std::string_view message);

Expr Cast(Expr x, DType to);
Expr Clamp(Expr x, Operand low, Operand high);
Expr ZeroLike(Expr x);  // A scalar.

// Sizes, as i64 scalars, and shapes, as i64 vectors.
Expr Dim(Expr x, int64_t axis);
Expr Rank(Expr x);
Expr Size(Expr x);
Expr ShapeOf(Expr x);
Expr Iota(Expr count);  // 0, 1, ..., count - 1.
// Joins i64 scalars and vectors. At least one is an Expr.
Expr Vector(std::initializer_list<Operand> pieces);
// The axes of `x` from `first` to the last.
Expr AxesFrom(Expr x, int64_t first);

Expr ToScalar(Expr x);  // Of a tensor with one element.
Expr Reshape(Expr x, Operand shape);
Expr Unsqueeze(Expr x, int64_t axis);
Expr Transpose(Expr x, Ints permutation);
Expr MoveAxis(Expr x, int64_t from, int64_t to);
Expr Gather(Expr x, Expr indices, int64_t axis = 0);
Expr Concat(const Exprs& parts, int64_t axis);
Exprs Split(Expr x, int parts, int64_t axis);
// x[start:end:step] along one axis. The bounds are i64 scalars.
inline constexpr int64_t kToTheEnd = kMaxElements;
Expr Slice(Expr x, int64_t axis, Operand start, Operand end, int64_t step = 1);
// Shapes `vector` so that it broadcasts along `axis` of `x`.
Expr AlongAxis(Expr vector, Expr x, int64_t axis);
// `x`, in a run that fails unless it has this rank.
Expr WithRank(Expr x, int rank);

}  // namespace mlrt::internal::inline compose

#endif  // MLRT_COMPILER_COMPOSE_EXPR_H_
