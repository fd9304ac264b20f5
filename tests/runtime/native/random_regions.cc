// Builds each value from the top down: it picks an op that can give the wanted
// type, and then builds that op's operands.

#include "tests/runtime/native/random_regions.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <numeric>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace mlrt::internal {
namespace {

using absl::StrCat;
using absl::Substitute;

class Generator {
 public:
  Generator(uint64_t seed, RandomRegion& region)
      : state_(seed), region_(region) {
    is_harsh_ = OneIn(4);
    const bool is_large = OneIn(6);
    most_elements_ = is_large ? 400 : 40;
    ops_left_ = is_large ? 30 : 2 + Below(8);
    float_ = OneIn(3) ? DType::kF64 : DType::kF32;
    for (int64_t& trips : trips_) trips = 1 + Below(9);
    const std::string results = OneIn(12) ? ManyRows() : OuterLoop();
    region.text = StrCat("func @main(", absl::StrJoin(parameters_, ", "),
                         ") -> (", absl::StrJoin(outputs_, ", "), ") {\n",
                         code_, "return ", results, "\n}\n");
  }

 private:
  struct Known {
    std::string name;
    DType dtype;
    Shape shape;
  };
  // A fused op whose body is being built.
  struct Fusion {
    std::vector<std::string> operands;
    std::vector<std::string> arguments;
    std::string outer_code;
    std::vector<Known> outer_values;
  };

  // SplitMix64, which is quick to seed.
  uint64_t Bits() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  int Below(int64_t count) { return static_cast<int>(Bits() % count); }
  bool OneIn(int count) { return Below(count) == 0; }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }

  DType AnyFloat() {
    return OneIn(8) ? OneOf({DType::kF32, DType::kF64}) : float_;
  }
  DType AnyInteger() {
    return OneIn(2)
               ? DType::kI64
               : OneOf({DType::kI32, DType::kI32, DType::kI8, DType::kI16,
                        DType::kU8, DType::kU16, DType::kU32, DType::kU64});
  }
  DType AnyType() {
    return OneIn(4) ? AnyInteger() : OneIn(10) ? DType::kBool : AnyFloat();
  }
  // A length by which a tensor of that shape may grow.
  int64_t Length(const Shape& beside) {
    const int64_t length =
        OneIn(4) ? OneOf({8, 16, 17, 24, 32, 37, 64, 75}) : 1 + Below(6);
    const int64_t row = beside.num_elements() / std::max(RowsOf(beside), 1);
    return std::clamp<int64_t>(length, 1,
                               std::max<int64_t>(most_elements_ / row, 1));
  }
  Shape AnyShape(DType dtype) {
    Shape shape;
    for (int rank = Below(IsFloat(dtype) ? 4 : 2); rank > 0; --rank)
      shape.push_back(Length(shape));
    return shape.num_elements() > 128 ? shape.WithoutAxis(0) : shape;
  }
  int RowsOf(const Shape& shape) const {
    return !shape.is_scalar() && shape[0] == rows_ ? rows_ : 0;
  }
  // One that broadcasts to `shape`.
  Shape Narrowed(Shape shape) {
    if (OneIn(2)) return shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (OneIn(3)) shape[axis] = 1;
    }
    while (!shape.is_scalar() && OneIn(3)) shape = shape.WithoutAxis(0);
    return shape;
  }

  template <typename T>
  T Number() {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_same_v<T, bool>) {
      return OneIn(2);
    } else if constexpr (std::is_integral_v<T>) {
      if (is_harsh_ && OneIn(4))
        return OneOf<T>({0, static_cast<T>(-1), Limits::min(), Limits::max()});
      if (OneIn(4)) return static_cast<T>(Bits() >> Below(64) | 1);
      return static_cast<T>((int64_t{1} + Below(9)) * (OneIn(4) ? -1 : 1));
    } else {
      const T sign = OneIn(2) ? -1 : 1;
      if (is_harsh_ && OneIn(300)) return sign * Limits::quiet_NaN();
      if (is_harsh_ && OneIn(100)) return sign * Limits::infinity();
      if (is_harsh_ && OneIn(2)) {
        return sign * OneOf<T>({0, 0, 0, 0, 0, 0, 1, 0.5, 2.5, 100, 3e9,
                                Limits::denorm_min(), Limits::min()});
      }
      return sign * static_cast<T>(static_cast<double>(Bits() >> 11) * 0x1p-52);
    }
  }
  Value Tensor(DType dtype, const Shape& shape) {
    Value tensor = Value::Allocate(dtype, shape, nullptr).value();
    VisitNumberOrBool(dtype, [&]<typename T>(T) {
      std::generate_n(tensor.mutable_data<T>(), shape.num_elements(),
                      [&] { return Number<T>(); });
    });
    return tensor;
  }

  // ---- Text. ----

  std::string NewName() { return StrCat("%v", num_names_++); }
  std::string Emit(std::string_view instruction) {
    std::string name = NewName();
    absl::StrAppend(&code_, name, " = ", instruction, "\n");
    return name;
  }
  // Operands are built in order, which the arguments of a call would not be.
  std::string Op(std::string_view name,
                 std::initializer_list<std::string> operands,
                 std::string_view attributes = "") {
    return Emit(
        StrCat(name, " ", absl::StrJoin(operands, ", "),
               attributes.empty() ? "" : StrCat(" {", attributes, "}")));
  }
  static std::string List(absl::Span<const int64_t> ints) {
    return StrCat("[", absl::StrJoin(ints, ","), "]");
  }
  static std::string Number(DType dtype, int64_t value) {
    return StrCat(dtype, " ", value);
  }
  std::string Literal(DType dtype, const Shape& shape) {
    const Value tensor = Tensor(dtype, shape);
    return StrCat(dtype, shape, " \"",
                  absl::Base64Escape({tensor.data<char>(), tensor.num_bytes()}),
                  "\"");
  }
  // Along `open_axis`, if there is one, its length differs between the calls.
  std::string Input(DType dtype, Shape shape, int open_axis = -1,
                    int64_t spare = 0) {
    for (int call = 0; call < 2; ++call) {
      if (open_axis >= 0) shape[open_axis] = trips_[call] + spare;
      region_.inputs[call].push_back(Tensor(dtype, shape));
    }
    if (open_axis >= 0) shape[open_axis] = kUnknownDim;
    std::string name = NewName();
    parameters_.push_back(StrCat(name, ": ", dtype, shape));
    return name;
  }
  std::string Output(const std::string& name, DType dtype) {
    outputs_.push_back(Substitute("y$0: $1[*]", outputs_.size(), Name(dtype)));
    return name;
  }

  // ---- Values. ----

  std::string Make(DType dtype, const Shape& shape, int depth) {
    std::string name = depth <= 0 || --ops_left_ < 0
                           ? Leaf(dtype, shape)
                           : Compute(dtype, shape, depth - 1 - Below(2));
    if (name[0] == '%') values_.push_back({name, dtype, shape});
    return name;
  }

  std::string Leaf(DType dtype, const Shape& shape) {
    std::vector<const Known*> alike;
    for (const Known& value : values_) {
      if (value.dtype == dtype && value.shape == shape) alike.push_back(&value);
    }
    if (!alike.empty() && !OneIn(5))
      return alike[Below(std::ssize(alike))]->name;
    if (RowsOf(shape) == 0 && OneIn(3)) return Literal(dtype, shape);
    if (fusion_ != nullptr) {
      Fusion& fusion = *std::exchange(fusion_, nullptr);
      std::swap(code_, fusion.outer_code);
      std::swap(values_, fusion.outer_values);
      fusion.operands.push_back(Leaf(dtype, shape));
      std::swap(code_, fusion.outer_code);
      std::swap(values_, fusion.outer_values);
      fusion_ = &fusion;
      return fusion.arguments.emplace_back(NewName());
    }
    if (RowsOf(shape) > 0) return Input(dtype, shape, 0, rows_);
    if (rows_ > 0 || shape.rank() > 5 || OneIn(3)) return Input(dtype, shape);
    const int axis = OneIn(4) ? Below(shape.rank() + 1) : 0;
    return Op("gather",
              {Input(dtype, shape.WithAxis(axis, 1), axis,
                     is_harsh_ && OneIn(20) ? -1 : Below(2)),
               "%i"},
              StrCat("axis = ", axis));
  }

  // Indices into an axis of that length, which are seldom out of range.
  std::string Indices(const Shape& shape, int64_t length, int depth) {
    const DType dtype = OneOf({DType::kI64, DType::kI64, DType::kI32});
    const int64_t negatives = OneIn(3) ? length : 0;
    const int64_t excess = is_harsh_ && OneIn(4) ? 1 : 0;
    return Op("sub", {Op("mod", {Make(dtype, shape, depth),
                                 Number(dtype, length + negatives + excess)}),
                      Number(dtype, negatives)});
  }

  std::string Compute(DType dtype, const Shape& shape, int depth) {
    const bool may_grow = shape.rank() < 4;
    const bool is_free = fusion_ == nullptr;
    const int choice = Below(20);
    if (choice < 3 && may_grow) return Reduce(dtype, shape, depth);
    if (choice < 5 && !shape.is_scalar()) return Move(dtype, shape, depth);
    if (choice < 7 && !shape.is_scalar() && SizeOf(dtype) >= 4 &&
        (is_free || OneIn(10)))
      return Product(dtype, shape, depth);
    if (choice == 7 && is_free && may_grow) return Index(dtype, shape, depth);
    if (choice == 8 && is_free) return Control(dtype, shape, depth);
    if (choice < 11 && is_free) return Fuse(dtype, shape, depth + 2);
    if (choice == 11) {
      const DType from = AnyType();
      const std::string x = Make(from, shape, depth);
      return Op("cast",
                {IsFloat(from) && OneIn(20) ? Op("cast", {x}, "to = f16") : x},
                StrCat("to = ", dtype));
    }
    if (choice == 12) {
      return Op("where", {Make(DType::kBool, Narrowed(shape), depth + 1),
                          Make(dtype, shape, depth),
                          Make(dtype, Narrowed(shape), depth)});
    }
    return dtype == DType::kBool ? Bools(shape, depth)
           : IsFloat(dtype)      ? Floats(dtype, shape, depth)
                                 : Integers(dtype, shape, depth);
  }

  std::string Binary(std::string_view op, DType dtype, const Shape& shape,
                     int depth) {
    const std::string whole = Make(dtype, shape, depth);
    const std::string part = Make(dtype, Narrowed(shape), depth);
    return OneIn(2) ? Op(op, {whole, part}) : Op(op, {part, whole});
  }

  std::string Bools(const Shape& shape, int depth) {
    if (OneIn(8)) return Op("not", {Make(DType::kBool, shape, depth)});
    if (OneIn(12))
      return Op(OneOf({"is_nan", "is_inf"}), {Make(AnyFloat(), shape, depth)});
    if (OneIn(4))
      return Binary(OneOf({"and", "or", "xor"}), DType::kBool, shape,
                    depth + 1);
    const char* op = OneOf({"less", "less_equal", "greater", "greater_equal",
                            "equal", "not_equal"});
    return Binary(op, AnyType(), shape, depth);
  }

  std::string Integers(DType dtype, const Shape& shape, int depth) {
    if (OneIn(6)) {
      const char* op = OneOf({"neg", "abs", "relu", "sign", "not"});
      return Op(op, {Make(dtype, shape, depth)});
    }
    if (OneIn(3)) {
      const char* op = OneOf({"div", "floor_div", "mod", "rem"});
      return Op(
          op, {Make(dtype, shape, depth),
               OneIn(2) ? Literal(dtype, {})
                        : Make(dtype, Narrowed(shape), is_harsh_ ? depth : 0)});
    }
    if (dtype == DType::kI64 && shape.rank() < 4 && OneIn(4)) {
      const int axis = Below(shape.rank() + 1);
      const DType from = AnyType();
      std::string x = Make(from, shape.WithAxis(axis, Length(shape)), depth);
      if (IsFloat(from) && OneIn(2)) x = Op("round", {x});  // For ties.
      const char* op = OneOf({"arg_max", "arg_min"});
      return Op(op, {x},
                StrCat(OneOf({"keep_dims = 0", "last = 1", "skip_nan = 1"}),
                       ", axis = ", axis));
    }
    return Binary(OneOf({"add", "sub", "mul", "min", "max", "and", "or", "xor",
                         "shift_left", "shift_right", "add", "mul", "pow"}),
                  dtype, shape, depth);
  }

  std::string Floats(DType dtype, const Shape& shape, int depth) {
    if (!OneIn(3)) {
      if (OneIn(30))
        return Op("pow", {Make(dtype, shape, depth), Number(dtype, 2)});
      if (OneIn(30) && dtype == DType::kF32) {
        return Op("clamp",
                  {Make(dtype, shape, depth), Make(dtype, Narrowed(shape), 0),
                   Make(dtype, Narrowed(shape), 0)});
      }
      return Binary(OneIn(30) ? OneOf({"mod", "rem", "floor_div", "pow"})
                              : OneOf({"add", "add", "sub", "mul", "mul", "div",
                                       "min", "max", "leaky_relu"}),
                    dtype, shape, depth);
    }
    std::string x = Make(dtype, shape, depth);
    if (!shape.is_scalar() && OneIn(8)) {
      const std::string axis = StrCat(Below(shape.rank()));
      if (OneIn(4)) return Op("cum_sum", {x, StrCat("[", axis, "]")});
      return Op(OneIn(4) ? "log_softmax" : "softmax", {x}, "axis = " + axis);
    }
    if (OneIn(5)) {
      if (!OneIn(10)) x = Op("abs", {x});
      return Op(OneOf({"sqrt", "log", "log1p"}), {x});
    }
    return Op(
        OneOf({"neg", "abs", "relu", "sign", "floor", "ceil", "round", "exp",
               "tanh", "sigmoid", "softplus", "erf", "expm1", "sin"}),
        {x});
  }

  std::string Reduce(DType dtype, const Shape& shape, int depth) {
    Shape x = shape;
    std::vector<int64_t> axes;
    for (int first = RowsOf(shape) > 0;
         axes.empty() || (OneIn(4) && x.rank() < 5);) {
      const int axis = first + Below(x.rank() + 1 - first);
      x = x.WithAxis(axis, Length(x));
      axes.push_back(axis);
      first = axis + 1;
    }
    const char* op = dtype == DType::kBool
                         ? OneOf({"reduce_min", "reduce_max"})
                         : OneOf({"reduce_min", "reduce_max", "reduce_sum",
                                  "reduce_sum", "reduce_mean", "reduce_prod"});
    return Op(op, {Make(dtype, x, depth), List(axes)});
  }

  std::string Product(DType dtype, const Shape& shape, int depth) {
    const int last = shape.rank() - 1;
    Shape a = shape;
    a[last] =
        std::min(Length(shape.WithoutAxis(last)), Length({shape[last]}) * 2);
    if (OneIn(5)) {
      const int64_t length = Length(shape);
      return Op("matmul", {Make(dtype, shape.WithAxis(last + 1, length), depth),
                           Make(dtype, {length}, depth)});
    }
    const bool transposes = OneIn(3);
    Shape b =
        transposes ? Shape{shape[last], a[last]} : Shape{a[last], shape[last]};
    if (last >= 2 && OneIn(2)) b = b.WithAxis(0, shape[last - 2]);
    return Op("matmul", {Make(dtype, a, depth), Make(dtype, b, depth - 1)},
              StrCat("transpose_b = ", transposes));
  }

  std::string Move(DType dtype, const Shape& shape, int depth) {
    const bool keeps_rows = RowsOf(shape) > 0;
    const int axis = keeps_rows ? shape.rank() - 1 : Below(shape.rank());
    const int64_t length = shape[axis];
    const std::string along = StrCat("axis = ", axis);
    const auto with = [&](int64_t other) {
      Shape x = shape;
      x[axis] = other;
      return Make(dtype, x, depth);
    };
    if (length == 1)
      return Op("unsqueeze",
                {Make(dtype, shape.WithoutAxis(axis), depth), List({axis})});
    if (keeps_rows && axis == 0) return Make(dtype, shape, depth);
    const int64_t cut = 1 + Below(length - 1);
    const int64_t extra = Below(4);
    switch (Below(keeps_rows ? 2 : 8)) {
      case 0:
        return Op("slice", {with(length + extra + 1), List({extra}),
                            List({extra + length}), List({axis})});
      case 1: {
        const std::string x = with(2 * length);
        std::string name = NewName();
        absl::StrAppend(&code_, "%_, ", name, " = split ", x, " {", along,
                        "}\n");
        return name;
      }
      case 2:
        return Op("concat", {with(cut), with(length - cut)}, along);
      case 3:
        return Op("reverse", {with(length), List({axis})});
      case 4:
        return Op("expand",
                  {Make(dtype, Narrowed(shape), depth), List(shape.dims())});
      case 5:
        return Op("pad", {with(cut), List({length - cut, 0}),
                          Make(dtype, {}, 0), List({axis})});
      case 6:
        return Op("reshape", {Make(dtype, {shape.num_elements()}, depth),
                              List(shape.dims())});
      default:
        return Op(
            "move_axis",
            {Make(dtype, shape.WithoutAxis(axis).WithAxis(0, length), depth)},
            StrCat("from = 0, to = ", axis));
    }
  }

  std::string Index(DType dtype, const Shape& shape, int depth) {
    const int64_t length = Length(shape);
    if (shape.is_scalar() || OneIn(3)) {
      const int axis = Below(shape.rank() + 1);
      return Op(
          "gather",
          {Make(dtype, shape.WithAxis(axis, length), depth),
           Indices({}, length, depth)},
          Substitute("axis = $0, negative = $1", axis, OneIn(10) ? 0 : 1));
    }
    const int axis = Below(shape.rank());
    Shape x = shape;
    if (OneIn(3)) {
      x[axis] = length;
      return Op("gather",
                {Make(dtype, x, depth), Indices({shape[axis]}, length, depth)},
                StrCat("axis = ", axis));
    }
    if (OneIn(3)) return Update({Make(dtype, x, depth), dtype, x}, depth);
    if (OneIn(4)) {
      x[axis] = length;
      return Op("gather_elements",
                {Make(dtype, x, depth), Indices(shape, length, depth)},
                StrCat("axis = ", axis));
    }
    if (OneIn(4)) {
      x[0] = length;
      if (OneIn(2)) {
        return Op("gather_nd", {Make(dtype, x, depth),
                                Indices({shape[0], 1}, length, depth)});
      }
      return Op("gather_nd", {Make(dtype, x.WithAxis(0, length), depth),
                              Indices({shape[0], 2}, length, depth)});
    }
    // A sliding window, which the ends of the sequence may cut short.
    const std::string start =
        Op("sub", {"%i", is_harsh_ && OneIn(8) ? "1" : "0"});
    const std::string window = Op(
        "slice",
        {Input(dtype, x, axis, shape[axis] - (is_harsh_ && OneIn(8) ? 2 : 1)),
         Op("unsqueeze", {start, "0"}),
         Op("unsqueeze", {Op("add", {start, StrCat(shape[axis])}), "0"}),
         List({axis})});
    return Op("ensure_shape", {window}, "shape = " + List(shape.dims()));
  }

  // Writes into `x`, perhaps what it has just read from it.
  std::string Update(const Known& x, int depth) {
    const Shape& shape = x.shape;
    const Shape row = shape.WithoutAxis(0);
    if (OneIn(2)) {
      values_.push_back(
          {Op("gather", {x.name, Indices({}, shape[0], 1)}), x.dtype, row});
    }
    const std::string reduction = StrCat(
        "reduction = \"",
        OneIn(2) ? "none" : OneOf({"add", "add", "mul", "min", "max"}), "\"");
    Shape box = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (axis == 0 || OneIn(2))
        box[axis] = 1 + Below(std::min<int64_t>(shape[axis], 3));
    }
    switch (Below(4)) {
      case 0:
        return Op(
            "scatter_nd",
            {x.name,
             OneIn(8) ? List({Below(shape[0])}) : Indices({1}, shape[0], depth),
             Make(x.dtype, row, depth)},
            reduction);
      case 1: {
        const int64_t count = 1 + Below(3);
        if (OneIn(3)) {
          const std::string twice = Indices({1, 1}, shape[0], depth);
          return Op("scatter_nd",
                    {x.name, Op("concat", {twice, twice}),
                     Make(x.dtype, row.WithAxis(0, 2), depth)},
                    reduction);
        }
        const int64_t shortest = *std::ranges::min_element(shape.dims());
        return Op("scatter_nd",
                  {x.name, Indices({count, shape.rank()}, shortest, depth),
                   Make(x.dtype, {count}, depth)},
                  reduction);
      }
      case 2: {
        const int axis = Below(shape.rank());
        return Op("scatter_elements",
                  {x.name, Indices(box, shape[axis], depth),
                   Make(x.dtype, box, depth)},
                  StrCat(reduction, ", axis = ", axis));
      }
      default:
        return Op("update_slice",
                  {x.name, Make(x.dtype, box, depth),
                   OneIn(3) ? Make(AnyInteger(), {shape.rank()}, depth)
                            : Indices({shape.rank()}, shape[0], depth)});
    }
  }

  // The same, perhaps twice, in a branch or in a loop.
  std::string Updates(Known x, int depth) {
    if (depth <= 0 || OneIn(2)) return Update(x, Below(4));
    const auto update = [&] { return Updates(x, depth - 1); };
    if (OneIn(12)) {
      // The loop's updates are dropped.
      Emit(StrCat("while true, 0 (", NewName(), ", %_)") + Region([&] {
             update();
             return std::string("false, 1");
           }));
      return x.name;
    }
    if (OneIn(3)) {
      x.name = update();
      return update();
    }
    if (OneIn(2)) {
      std::string text = "if " + Make(DType::kBool, {}, 2);
      text += Region(update) + " else";
      return Emit(text + Region([&] { return OneIn(3) ? update() : x.name; }));
    }
    const std::string trips =
        Op("mod", {Make(DType::kI64, {}, 1), OneIn(8) ? "700" : "4"});
    const std::string counter = NewName();
    std::string text = StrCat("while ", Op("less", {"0", trips}), ", ", x.name);
    x.name = NewName();
    absl::StrAppend(&text, " (", counter, ", ", x.name, ")");
    return Emit(text + Region([&] {
                  values_.push_back({counter, DType::kI64, {}});
                  const std::string next = update();
                  return StrCat(Op("less", {Op("add", {counter, "1"}), trips}),
                                ", ", next);
                }));
  }

  // Builds a region, whose values no later code may use.
  template <typename Build>
  std::string Region(const Build& build) {
    const std::string before = std::exchange(code_, "");
    const size_t num_values = values_.size();
    const std::string results = build();
    values_.resize(num_values);
    return StrCat(" {\n", std::exchange(code_, before), "yield ", results,
                  "\n}");
  }

  std::string Control(DType dtype, const Shape& shape, int depth) {
    const auto branch = [&] {
      return Region([&] { return Make(dtype, shape, depth); });
    };
    if (OneIn(10)) {
      return Op("require",
                {Make(dtype, shape, depth),
                 Op("less", {"%i", is_harsh_ ? "5" : "50"})},
                "message = \"too late\"");
    }
    std::string text;
    if (OneIn(2)) {
      const bool is_case = OneIn(3);
      text = is_case
                 ? "case " +
                       Op("sub",
                          {Op("mod", {Make(DType::kI64, {}, depth), "5"}), "1"})
                 : "if " + Make(DType::kBool, {}, depth + 1);
      text += branch();
      text += is_case ? branch() : " else";
      return Emit(text + branch());
    }
    const std::string trips = Op("mod", {Make(DType::kI64, {}, 1), "4"});
    const std::string counter = NewName();
    const std::string carried = NewName();
    text = "while " + Op("less", {"0", trips});
    text += StrCat(", ", Make(dtype, shape, depth), " (", counter, ", ",
                   carried, ")");
    return Emit(text + Region([&] {
                  values_.push_back({counter, DType::kI64, {}});
                  values_.push_back({carried, dtype, shape});
                  const std::string next = Make(dtype, shape, depth + 2);
                  return StrCat(Op("less", {Op("add", {counter, "1"}), trips}),
                                ", ", next);
                }));
  }

  std::string Fuse(DType dtype, const Shape& shape, int depth) {
    Fusion fusion = {.outer_code = std::exchange(code_, ""),
                     .outer_values = std::exchange(values_, {})};
    fusion_ = &fusion;
    const std::string result = Compute(dtype, shape, depth);
    fusion_ = nullptr;
    values_ = std::move(fusion.outer_values);
    const std::string body = std::exchange(code_, std::move(fusion.outer_code));
    return Emit(StrCat("fused ", absl::StrJoin(fusion.operands, ", "), " (",
                       absl::StrJoin(fusion.arguments, ", "), ") {\n", body,
                       "yield ", result, "\n}"));
  }

  // ---- Programs. Each returns the outputs. ----

  std::string ManyRows() {
    rows_ = 130 + Below(100);
    const DType dtype = AnyFloat();
    Shape shape = {rows_};
    while (shape.rank() < 3 && !OneIn(3))
      shape.push_back(1 + Below(OneIn(2) || shape.rank() > 1 ? 4 : 20));
    return Output(Fuse(dtype, shape, 4), dtype);
  }

  std::string OuterLoop() {
    parameters_.emplace_back("%n: i64");
    for (int call = 0; call < 2; ++call)
      region_.inputs[call].push_back(Value::Of(trips_[call]));
    std::vector<Known> carried(1 + Below(3));
    std::string starts;
    std::string arguments;
    std::vector<std::string> results;
    // The first carried value is then updated in place.
    const bool has_buffer = OneIn(5);
    for (size_t i = 0; i < carried.size(); ++i) {
      const DType dtype = AnyType();
      carried[i] = i > 0 && OneIn(3) && carried[0].shape.num_elements() < 1000
                       ? carried[0]
                       : Known{"", dtype, AnyShape(dtype)};
      Known& value = carried[i];
      value.name = NewName();
      int64_t open_length = 0;
      if (has_buffer && i == 0) {
        open_length = OneIn(4) ? 1100 : 0;
        while (value.shape.rank() > 2) value.shape = value.shape.WithoutAxis(0);
        if (open_length > 0)
          value.shape = OneIn(2) ? Shape{} : Shape{1 + Below(5)};
        value.shape = value.shape.WithAxis(
            0, open_length > 0 ? open_length : Length(value.shape));
      }
      absl::StrAppend(&starts, ", ",
                      Input(value.dtype, value.shape, open_length > 0 ? 0 : -1,
                            open_length));
      absl::StrAppend(&arguments, ", ", value.name);
      results.push_back(Output(NewName(), value.dtype));
    }
    const DType row_dtype = has_buffer ? carried[0].dtype : AnyType();
    const std::string list = Emit(StrCat("list_new ", OneIn(2) ? "%n" : "",
                                         " {dtype = ", row_dtype, "}"));
    const std::string body = Region([&] {
      values_ = carried;
      values_.push_back({"%i", DType::kI64, {}});
      std::string yields;
      for (const Known& value : carried) {
        if (!has_buffer || &value != carried.data()) {
          absl::StrAppend(&yields, ", ",
                          Make(value.dtype, value.shape, Below(6)));
          continue;
        }
        // Later ops look through these two, to what they have loaded.
        const bool reads_whole = IsFloat(value.dtype) &&
                                 value.shape.num_elements() < 1000 && OneIn(2);
        const std::string zero = Number(value.dtype, 0);
        const bool compares = OneIn(2);
        const std::string before =
            reads_whole ? Op(compares ? "less" : "add", {value.name, zero})
                        : "";
        const std::string next = Updates(value, 2);
        if (reads_whole) {
          const std::string mixed =
              compares ? Op("where", {before, next, zero})
                       : Op("add", {before, Number(value.dtype, 1)});
          values_.push_back({Op("reduce_sum", {mixed, "[0]"}), value.dtype,
                             value.shape.WithoutAxis(0)});
        }
        absl::StrAppend(&yields, ", ", next);
        if (!OneIn(8)) values_[0].name = next;
        // Native code gives up at this divisor, which is no error.
        if (OneIn(2))
          Op("div", {"7", Op("where", {Op("equal", {"%i", StrCat(Below(6))}),
                                       "-1", "1"})});
        values_.push_back(
            {Op("gather", {values_[0].name, Indices({}, value.shape[0], 1)}),
             value.dtype, value.shape.WithoutAxis(0)});
      }
      const Shape row =
          has_buffer ? carried[0].shape.WithoutAxis(0) : AnyShape(row_dtype);
      std::string rows = "%list";
      for (int pushes = OneIn(6) ? 2 : 1; pushes > 0; --pushes)
        rows = Op("list_push", {rows, Make(row_dtype, row, Below(5))});
      std::string goes_on = Op("less", {Op("add", {"%i", "1"}), "%n"});
      if (OneIn(8)) goes_on = Op("and", {goes_on, Make(DType::kBool, {}, 2)});
      return StrCat(goes_on, yields, ", ", rows);
    });
    const std::string names = absl::StrJoin(results, ", ");
    absl::StrAppend(&code_, names, ", %rows = while true", starts, ", ", list,
                    " (%i", arguments, ", %list: list<", row_dtype, "[*]>)",
                    body, "\n");
    return StrCat(names, ", ", Output(Op("list_stack", {"%rows"}), row_dtype));
  }

  uint64_t state_;
  RandomRegion& region_;
  bool is_harsh_;
  DType float_;       // Most floats of the program are of this type.
  int64_t trips_[2];  // By call.
  int rows_ = 0;      // Stands for the open first dimension of many rows.
  int num_names_ = 0;
  int64_t most_elements_;  // Roughly, in a tensor or one of many rows.
  int ops_left_;
  std::vector<std::string> parameters_;
  std::vector<std::string> outputs_;
  std::string code_;
  std::vector<Known> values_;  // That the next instruction may use.
  Fusion* fusion_ = nullptr;
};

}  // namespace

RandomRegion::RandomRegion(uint64_t seed) {
  const Generator generator(seed * 0x2545f4914f6cdd1d, *this);
}

}  // namespace mlrt::internal
