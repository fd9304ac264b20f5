// Comparisons, operations on bits, and selection.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <type_traits>

#include "kernels/binary_loops.h"
#include "kernels/broadcast_plan.h"
#include "kernels/elementwise.h"
#include "kernels/scalar_math.h"
#include "runtime/base/status.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {
namespace {

template <typename Op, typename In, typename Out>
Out Apply(In a, In b) {
  return static_cast<Out>(Op()(a, b));
}

template <typename Op>
absl::Status PrepareComparison(PrepareContext& context) {
  const auto loop = []<typename T>(T) -> simd::BinaryLoop {
    return PlainBinaryLoop<T, bool, Apply<Op, T, bool>>;
  };
  const DType dtype = context.dtype(0);
  return BindBinaryLoop(
      context, VisitNumber(dtype == DType::kBool ? DType::kU8 : dtype, loop),
      kPlainLoopNanos);
}

template <typename Op>
constexpr auto kClosedLoop = []<typename T>(T) -> simd::BinaryLoop {
  return PlainBinaryLoop<T, T, Apply<Op, T, T>>;
};

// For an op to which signs make no difference.
template <typename Op>
absl::Status PrepareBitwise(PrepareContext& context) {
  return BindBinaryLoop(context, VisitBySize(context.dtype(0), kClosedLoop<Op>),
                        kPlainLoopNanos);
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

absl::Status PrepareShiftRight(PrepareContext& context) {
  return BindBinaryLoop(context,
                        VisitInteger(context.dtype(0), kClosedLoop<ShiftRight>),
                        kPlainLoopNanos);
}

template <typename T>
T Not(T x) {
  if constexpr (std::is_same_v<T, bool>) {
    return !x;
  } else {
    return ~x;
  }
}

absl::Status PrepareNot(PrepareContext& context) {
  const auto loop = []<typename T>(T) -> simd::UnaryLoop {
    return PlainUnaryLoop<T, T, Not<T>>;
  };
  const DType dtype = context.dtype(0);
  return BindUnaryLoop(
      context, dtype == DType::kBool ? loop(bool{}) : VisitBySize(dtype, loop),
      kPlainLoopNanos);
}

absl::Status WhereTypes(RuleContext& context) {
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(0, DType::kBool));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(1));
  MLRT_RETURN_IF_ERROR(context.ExpectTensor(2, context.dtype(1)));
  context.result() = Type::TensorOf(context.dtype(1));
  return absl::OkStatus();
}

template <typename T>
void Select(const uint8_t* condition, const T* a, const T* b, T* out,
            const simd::Grid grid) {
  const auto [condition_steps, a_steps, b_steps] = grid.operands;
  for (int64_t row = 0; row < grid.rows; ++row) {
    for (int64_t i = 0; i < grid.columns; ++i) {
      // A mask, because a branch on data would often be mispredicted.
      const T mask = -T{condition[i * condition_steps.column] != 0};
      *out++ = (a[i * a_steps.column] & mask) | (b[i * b_steps.column] & ~mask);
    }
    condition += condition_steps.row;
    a += a_steps.row;
    b += b_steps.row;
  }
}

absl::Status PrepareWhere(PrepareContext& context) {
  const Shape& shape = context.result().shape;
  if (shape.num_elements() == 0) return context.BindNothing();
  const BroadcastPlan plan(context, shape, kPlainLoopNanos);
  return VisitBySize(context.dtype(1), [&]<typename T>(T) {
    if (plan.is_one_patch()) {
      const simd::Grid grid = plan.GridOf(plan.FirstPatch());
      return context.Bind([grid](KernelCall& call) {
        Select(call.in<uint8_t>(0), call.in<T>(1), call.in<T>(2), call.out<T>(),
               grid);
      });
    }
    return context.Bind([plan](KernelCall& call) {
      return plan.ForEachPatch(call.host(), [&](const auto& patch) {
        Select(call.in<uint8_t>(0) + plan.Offset(patch, 0),
               call.in<T>(1) + plan.Offset(patch, 1),
               call.in<T>(2) + plan.Offset(patch, 2),
               call.out<T>() + patch.start, plan.GridOf(patch));
      });
    });
  });
}

absl::Status ComparisonTypes(RuleContext& context) {
  return ElementwiseTypes(context, Domain::kNumbersOrBool, true);
}

absl::Status BitwiseTypes(RuleContext& context) {
  return ElementwiseTypes(context, Domain::kIntegersOrBool, false);
}

absl::Status ShiftTypes(RuleContext& context) {
  return ElementwiseTypes(context, Domain::kIntegers, false);
}

double PlainLoopCost(const RuleContext& context) {
  return context.result().shape.num_elements() * kPlainLoopNanos;
}

struct Entry {
  std::string_view name;
  absl::Status (*types)(RuleContext&);
  absl::Status (*prepare)(PrepareContext&);
  ScalarForm scalar_form;
  std::string_view summary;
};

constexpr Entry kBinaryEntries[] = {
    {"less", ComparisonTypes, PrepareComparison<std::less<>>, ScalarForm::kLess,
     "a < b."},
    {"less_equal", ComparisonTypes, PrepareComparison<std::less_equal<>>,
     ScalarForm::kLessEqual, "a <= b."},
    {"greater", ComparisonTypes, PrepareComparison<std::greater<>>,
     ScalarForm::kGreater, "a > b."},
    {"greater_equal", ComparisonTypes, PrepareComparison<std::greater_equal<>>,
     ScalarForm::kGreaterEqual, "a >= b."},
    {"equal", ComparisonTypes, PrepareComparison<std::equal_to<>>,
     ScalarForm::kEqual, "a == b. NaN equals nothing."},
    {"not_equal", ComparisonTypes, PrepareComparison<std::not_equal_to<>>,
     ScalarForm::kNotEqual, "a != b."},
    {"and", BitwiseTypes, PrepareBitwise<std::bit_and<>>, ScalarForm::kAnd,
     "Logical and of bools, or bitwise and of integers."},
    {"or", BitwiseTypes, PrepareBitwise<std::bit_or<>>, ScalarForm::kOr,
     "Logical or of bools, or bitwise or of integers."},
    {"xor", BitwiseTypes, PrepareBitwise<std::bit_xor<>>, ScalarForm::kNone,
     "Exclusive or of bools, or of the bits of integers."},
    {"shift_left", ShiftTypes, PrepareBitwise<ShiftLeft>, ScalarForm::kNone,
     "a << b. A count that is negative or too large shifts every bit out."},
    {"shift_right", ShiftTypes, PrepareShiftRight, ScalarForm::kNone,
     "a >> b, keeping the sign. A count that is negative or too large shifts "
     "every bit out."},
};

}  // namespace

void AddLogicOps(OpRegistry& registry) {
  for (const Entry& entry : kBinaryEntries) {
    registry.Add({
        .name = entry.name,
        .summary = entry.summary,
        .operands = {"a", "b"},
        .types = entry.types,
        .shapes = BroadcastShapes,
        .prepare = entry.prepare,
        .cost = PlainLoopCost,
        .batching = Batching::kElementwise,
        .scalar_form = entry.scalar_form,
    });
  }
  registry.Add({
      .name = "not",
      .summary = "The opposite of a bool, or of each bit of an integer.",
      .operands = {"x"},
      .types = BitwiseTypes,
      .shapes = BroadcastShapes,
      .prepare = PrepareNot,
      .cost = PlainLoopCost,
      .batching = Batching::kElementwise,
      .scalar_form = ScalarForm::kNot,
  });
  registry.Add({
      .name = "where",
      .summary = "`a` where `condition` is true, and `b` elsewhere.",
      .operands = {"condition", "a", "b"},
      .types = WhereTypes,
      .shapes = BroadcastShapes,
      .prepare = PrepareWhere,
      .cost = PlainLoopCost,
      .batching = Batching::kElementwise,
  });
}

}  // namespace mlrt::internal
