// Comparisons, operations on bits, and selection.

#include <cstdint>
#include <functional>
#include <string_view>
#include <type_traits>

#include "kernels/common/native_forms.h"
#include "kernels/common/scalar_math.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/simd/mixed_types.h"
#include "runtime/base/status.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

template <typename Op, typename In, typename Out>
Out Apply(In a, In b) {
  return static_cast<Out>(Op()(a, b));
}

using simd::Comparison;

template <typename Op, Comparison kComparison>
ElementLoop ComparisonLoop(const RuleContext& context) {
  const DType dtype = context.dtype(0);
  if (dtype == DType::kF32) {
    return {.find_binary =
                [](const Grid&, bool) {
                  return simd::FindComparisonLoop(kComparison);
                },
            .nanos_per_element = kVectorLoopNanos};
  }
  return VisitNumber(
      dtype == DType::kBool ? DType::kU8 : dtype,
      []<typename T>(T) { return PlainBinary<T, bool, Apply<Op, T, bool>>(); });
}

template <typename Op>
constexpr auto kClosedLoop =
    []<typename T>(T) { return PlainBinary<T, T, Apply<Op, T, T>>(); };

// For an op to which signs make no difference.
template <typename Op>
ElementLoop BitwiseLoop(const RuleContext& context) {
  return VisitBySize(context.dtype(0), kClosedLoop<Op>);
}

template <typename T>
bool ShiftsAllOut(T count) {
  return static_cast<std::make_unsigned_t<T>>(count) >= 8 * sizeof(T);
}

struct ShiftLeft {
  template <typename T>
  T operator()(T a, T b) const {
    return ShiftsAllOut(b) ? 0 : uint64_t{a} << b;
  }
};

struct ShiftRight {
  template <typename T>
  T operator()(T a, T b) const {
    if (ShiftsAllOut(b)) return scalar::IsNegative(a) ? -1 : 0;
    return a >> b;
  }
};

ElementLoop ShiftRightLoop(const RuleContext& context) {
  return VisitInteger(context.dtype(0), kClosedLoop<ShiftRight>);
}

template <typename T>
T Not(T x) {
  if constexpr (std::is_same_v<T, bool>) {
    return !x;
  } else {
    return ~x;
  }
}

ElementLoop NotLoop(const RuleContext& context) {
  const auto loop = []<typename T>(T) {
    return ElementLoop{.unary = PlainUnaryLoop<T, T, Not<T>>,
                       .nanos_per_element = kPlainLoopNanos};
  };
  const DType dtype = context.dtype(0);
  return dtype == DType::kBool ? loop(bool{}) : VisitBySize(dtype, loop);
}

absl::Status WhereTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(0, DType::kBool));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(1));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(2, context.dtype(1)));
  context.result() = Type::TensorOf(context.dtype(1));
  return absl::OkStatus();
}

template <typename T>
T Select(uint8_t condition, T a, T b) {
  // A mask, because a branch on data would often be mispredicted.
  const T mask = -T{condition != 0};
  return (a & mask) | (b & ~mask);
}

ElementLoop WhereLoop(const RuleContext& context) {
  if (SizeOf(context.dtype(1)) == 4)
    return {.ternary = simd::FindSelectLoop(),
            .nanos_per_element = kVectorLoopNanos};
  return VisitBySize(context.dtype(1), []<typename T>(T) {
    return ElementLoop{.ternary = PlainTernaryLoop<uint8_t, T, T, T, Select<T>>,
                       .nanos_per_element = kPlainLoopNanos};
  });
}

using native::Builder;
using native::Condition;
using native::Elements;
using native::Id;
using native::VectorType;

template <Condition kCondition, bool kSwaps = false>
void NativeComparison(NativeContext& context) {
  const DType dtype = context.dtype(0);
  if (!IsFloat(dtype)) {
    const Condition condition =
        dtype != DType::kU64                  ? kCondition
        : kCondition == Condition::kLess      ? Condition::kBelow
        : kCondition == Condition::kLessEqual ? Condition::kBelowEqual
                                              : kCondition;
    return NativeIntegers(context, [&](Builder& builder, const Id* in) {
      return builder.Compare(condition, in[kSwaps], in[!kSwaps]);
    });
  }
  if (!context.is_small()) return;
  Builder& builder = context.builder();
  context.SetResult(builder.Map(
      dtype, {{Broadcast(context, 0)}, {Broadcast(context, 1)}},
      [&](VectorType type, const Id* in) {
        return builder.Compare(kCondition, type, in[kSwaps], in[!kSwaps]);
      }));
}

// With one operand, the other has all its bits set.
template <native::Op kOp>
void NativeBitwise(NativeContext& context) {
  if (!context.is_small()) return;
  const bool is_unary = context.num_operands() == 1;
  const Elements a = Broadcast(context, 0);
  const Elements b = is_unary ? Elements(a.size(), native::Element::Constant(1))
                              : Broadcast(context, 1);
  // Bools that are masks stay so, unless a branch is likely to want them.
  for (const native::Element& first : {a[0], b[0]}) {
    if (first.kind != native::Element::Kind::kLane || a.size() == 1) continue;
    Builder& builder = context.builder();
    return context.SetResult(builder.Map(
        first.lane, {{a, true}, {b, true}}, [&](VectorType type, const Id* in) {
          return builder.Vector(kOp, type, in[0], in[1]);
        }));
  }
  const int64_t all_bits = context.dtype(0) == DType::kBool ? 1 : -1;
  NativeIntegers(context, [&](Builder& builder, const Id* in) {
    return builder.Integer(kOp, in[0],
                           is_unary ? builder.Constant(all_bits) : in[1]);
  });
}

template <native::Op kOp>
void NativeShift(NativeContext& context) {
  const DTypeInfo& info = InfoOf(context.dtype(0));
  NativeIntegers(context, [&](Builder& builder, const Id* in) {
    const Id keeps_any =
        builder.Compare(Condition::kBelow, in[1], builder.Constant(info.bits));
    if (kOp == native::Op::kShiftRight && info.kind == DTypeClass::kSigned) {
      return builder.Integer(
          native::Op::kShiftRightSigned, in[0],
          builder.Select(keeps_any, in[1], builder.Constant(63)));
    }
    return builder.Select(keeps_any, builder.Integer(kOp, in[0], in[1]),
                          builder.Constant(0));
  });
}

void NativeWhere(NativeContext& context) {
  if (!IsFloat(context.dtype(1))) {
    return NativeIntegers(context, [](Builder& builder, const Id* in) {
      return builder.Select(in[0], in[1], in[2]);
    });
  }
  if (!context.is_small()) return;
  Builder& builder = context.builder();
  context.SetResult(SelectFloats(builder, context.dtype(1),
                                 Broadcast(context, 0), Broadcast(context, 1),
                                 Broadcast(context, 2)));
}

constexpr auto kComparison = GivesBool<Domain::kNumbersOrBool>;
constexpr auto kBitwise = KeepsType<Domain::kIntegersOrBool>;
constexpr auto kShift = KeepsType<Domain::kIntegers>;

struct Entry {
  std::string_view name;
  absl::Status (*types)(RuleContext&);
  ElementLoop (*loop)(const RuleContext&);
  void (*native)(NativeContext&);
  ScalarForm scalar_form;
  std::string_view summary;
};

constexpr Entry kBinaryEntries[] = {
    {"less", kComparison, ComparisonLoop<std::less<>, Comparison::kLess>,
     NativeComparison<Condition::kLess>, ScalarForm::kLess, "a < b."},
    {"less_equal", kComparison,
     ComparisonLoop<std::less_equal<>, Comparison::kLessEqual>,
     NativeComparison<Condition::kLessEqual>, ScalarForm::kLessEqual,
     "a <= b."},
    {"greater", kComparison,
     ComparisonLoop<std::greater<>, Comparison::kGreater>,
     NativeComparison<Condition::kLess, true>, ScalarForm::kGreater, "a > b."},
    {"greater_equal", kComparison,
     ComparisonLoop<std::greater_equal<>, Comparison::kGreaterEqual>,
     NativeComparison<Condition::kLessEqual, true>, ScalarForm::kGreaterEqual,
     "a >= b."},
    {"equal", kComparison, ComparisonLoop<std::equal_to<>, Comparison::kEqual>,
     NativeComparison<Condition::kEqual>, ScalarForm::kEqual,
     "a == b. NaN equals nothing."},
    {"not_equal", kComparison,
     ComparisonLoop<std::not_equal_to<>, Comparison::kNotEqual>,
     NativeComparison<Condition::kNotEqual>, ScalarForm::kNotEqual, "a != b."},
    {"and", kBitwise, BitwiseLoop<std::bit_and<>>,
     NativeBitwise<native::Op::kAnd>, ScalarForm::kAnd,
     "Logical and of bools, or bitwise and of integers."},
    {"or", kBitwise, BitwiseLoop<std::bit_or<>>, NativeBitwise<native::Op::kOr>,
     ScalarForm::kOr, "Logical or of bools, or bitwise or of integers."},
    {"xor", kBitwise, BitwiseLoop<std::bit_xor<>>,
     NativeBitwise<native::Op::kXor>, ScalarForm::kNone,
     "Exclusive or of bools, or of the bits of integers."},
    {"shift_left", kShift, BitwiseLoop<ShiftLeft>,
     NativeShift<native::Op::kShiftLeft>, ScalarForm::kNone,
     "a << b. A count that is negative or too large shifts every bit out."},
    {"shift_right", kShift, ShiftRightLoop,
     NativeShift<native::Op::kShiftRight>, ScalarForm::kNone,
     "a >> b, keeping the sign. A count that is negative or too large shifts "
     "every bit out."},
};

}  // namespace

void AddLogicOps(OpRegistry& registry) {
  for (const Entry& entry : kBinaryEntries) {
    registry.Add(Elementwise({
        .name = entry.name,
        .summary = entry.summary,
        .operands = {"a", "b"},
        .types = entry.types,
        .element_loop = entry.loop,
        .native = entry.native,
        .scalar_form = entry.scalar_form,
    }));
  }
  registry.Add(Elementwise({
      .name = "not",
      .summary = "The opposite of a bool, or of each bit of an integer.",
      .operands = {"x"},
      .types = kBitwise,
      .element_loop = NotLoop,
      .native = NativeBitwise<native::Op::kXor>,
      .scalar_form = ScalarForm::kNot,
  }));
  registry.Add(Elementwise({
      .name = "where",
      .summary = "`a` where `condition` is true, and `b` elsewhere.",
      .operands = {"condition", "a", "b"},
      .types = WhereTypes,
      .element_loop = WhereLoop,
      .native = NativeWhere,
  }));
}

}  // namespace mlrt::internal
