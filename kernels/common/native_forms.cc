#include "kernels/common/native_forms.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/simd/traced_math.h"
#include "runtime/op/evaluate.h"

namespace mlrt::internal {

using native::Address;
using native::Builder;
using native::Elements;
using native::Id;
using native::kNoId;
using native::Op;
using native::VectorType;

void NativeSameElements(NativeContext& context) {
  const native::Tensor& x = context.tensor(0);
  // A rule that could not see a value has not checked that the two fit.
  if (!context.read_varying_value() && context.result().shape.is_static() &&
      x.shape.is_static() && (x.constant == nullptr || x.is_readable()))
    context.SetResult(x);
}

void MoveElements(NativeContext& context, uint64_t moved_operands) {
  if (!context.is_small()) return;
  // Each element that may move is replaced by its place in `sources`.
  Elements sources;
  std::vector<Value> operands;
  for (int i = 0; i < context.num_operands(); ++i) {
    if ((moved_operands >> std::min(i, 63) & 1) == 0) {
      if (context.constant(i) == nullptr) return;
      operands.push_back(*context.constant(i));
      continue;
    }
    absl::StatusOr<Value> places =
        Value::Allocate(DType::kI32, context.shape(i), nullptr);
    if (!places.ok() || context.builder().is_full()) return;
    auto* const first = places->mutable_data<int32_t>();
    std::iota(first, first + places->num_elements(),
              static_cast<int32_t>(sources.size()));
    operands.push_back(*std::move(places));
    const Elements elements = context.elements(i);
    sources.insert(sources.end(), elements.begin(), elements.end());
  }
  const absl::StatusOr<std::vector<Value>> moved =
      Evaluate(context.op(), std::move(operands), context.use().attributes,
               {.num_results = context.num_results()});
  if (!moved.ok()) return;
  for (const Value& places : *moved) {
    Elements result(places.num_elements());
    for (size_t i = 0; i < result.size(); ++i)
      result[i] = sources[places.data<int32_t>()[i]];
    context.SetResult(std::move(result));
  }
}

Id LengthAlong(NativeContext& context, int axis) {
  const int64_t length = context.shape(0)[axis];
  return length == kUnknownDim ? context.tensor(0).open_length
                               : context.builder().Constant(length);
}

bool HasStaticRows(const NativeContext& context) {
  const Shape& shape = context.shape(0);
  return shape.rank() > 0 && shape.WithoutAxis(0).is_static();
}

bool CanPickSlices(const NativeContext& context, int axis) {
  const native::Tensor& x = context.tensor(0);
  const int64_t count = context.result().shape.num_elements();
  const bool is_one_run = x.shape.Product(0, axis) == 1 &&
                          context.shape(1).num_elements() == 1 &&
                          x.elements.empty();
  return x.shape.WithoutAxis(axis).is_static() && count > 0 &&
         (is_one_run || count <= native::kMostComputedElements) &&
         (x.constant == nullptr || x.constant->data() != nullptr);
}

void CountReadAt(NativeContext& context, Id position) {
  // A read from memory takes ten times this, but the tensor may be in the
  // cache.
  constexpr double kFarReadNanos = 16;
  constexpr int64_t kMostNearElements = 64 << 10;
  const Shape& shape = context.shape(0);
  if ((!shape.is_static() || shape.num_elements() > kMostNearElements) &&
      !context.builder().FollowsCounter(position))
    context.builder().AddNanos(kFarReadNanos);
}

void PickSlices(NativeContext& context, int axis,
                absl::Span<const Id> positions, int64_t length) {
  Builder& builder = context.builder();
  const native::Tensor& x = context.tensor(0);
  std::vector<Id> starts;
  for (int64_t group = 0; group < x.shape.Product(0, axis); ++group) {
    const Id first = builder.Integer(Op::kMul, LengthAlong(context, axis),
                                     builder.Constant(group));
    for (Id position : positions)
      starts.push_back(builder.Integer(Op::kAdd, position, first));
  }
  const int64_t inner = x.shape.Product(axis + 1, x.shape.rank());
  PickRuns(context, starts, inner, length * inner);
}

void PickRuns(NativeContext& context, absl::Span<const Id> positions,
              int64_t unit, int64_t length) {
  Builder& builder = context.builder();
  const native::Tensor& x = context.tensor(0);
  const Id unit_bytes =
      builder.Constant(unit * static_cast<int64_t>(SizeOf(x.dtype)));
  const Address start = builder.AddressOf(x);
  Elements result;
  for (Id position : positions) {
    const Id bytes = builder.Integer(Op::kMul, position, unit_bytes);
    const Address run = {builder.Integer(Op::kAdd, start.base, bytes),
                         start.offset};
    if (positions.size() == 1 && x.elements.empty())
      return context.SetResult(native::Tensor{.address = run});
    const Elements elements = Builder::ElementsAt(run, x.dtype, length);
    result.insert(result.end(), elements.begin(), elements.end());
  }
  context.SetResult(std::move(result));
}

Elements Broadcast(const NativeContext& context, int i) {
  const Shape& from = context.shape(i);
  const Shape& to = context.result().shape;
  Elements elements = context.elements(i);
  // Each round repeats the runs that the axes after one make.
  int64_t run = 1;
  for (int from_end = 1; from_end <= to.rank(); ++from_end) {
    const int64_t length = to[to.rank() - from_end];
    if (from_end > from.rank() || from[from.rank() - from_end] != length) {
      Elements repeated;
      repeated.reserve(elements.size() * length);
      for (auto first = elements.begin(); first != elements.end();
           first += run) {
        for (int64_t n = 0; n < length; ++n)
          repeated.insert(repeated.end(), first, first + run);
      }
      elements = std::move(repeated);
    }
    run *= length;
  }
  return elements;
}

Elements MapFloats(Builder& builder, simd::UnaryOp op, DType dtype,
                   const Elements& x) {
  return builder.Map(dtype, {{x}}, [&](VectorType type, const Id* in) {
    return simd::Trace(builder, op, type, in[0]);
  });
}

Elements MapFloats(Builder& builder, simd::BinaryOp op, DType dtype,
                   const Elements& a, const Elements& b) {
  return builder.Map(dtype, {{a}, {b}}, [&](VectorType type, const Id* in) {
    return simd::Trace(builder, op, type, in[0], in[1]);
  });
}

Elements SelectFloats(Builder& builder, DType dtype, const Elements& mask,
                      const Elements& a, const Elements& b) {
  return builder.Map(dtype, {{mask, /*is_mask=*/true}, {a}, {b}},
                     [&](VectorType type, const Id* in) {
                       return builder.Select(type, in[0], in[1], in[2]);
                     });
}

void NativeFloats(NativeContext& context, simd::UnaryOp op) {
  if (!context.is_small()) return;
  context.SetResult(
      MapFloats(context.builder(), op, context.dtype(0), context.elements(0)));
}

void NativeFloats(NativeContext& context, simd::BinaryOp op) {
  if (!context.is_small()) return;
  context.SetResult(MapFloats(context.builder(), op, context.dtype(0),
                              Broadcast(context, 0), Broadcast(context, 1)));
}

void NativeIntegers(NativeContext& context,
                    absl::FunctionRef<Id(Builder&, const Id*)> function) {
  const int64_t count = context.result().shape.num_elements();
  if (!context.is_small() || count > kMostNativeIntegers) return;
  Builder& builder = context.builder();
  Elements operands[3];
  for (int i = 0; i < context.num_operands(); ++i)
    operands[i] = Broadcast(context, i);
  Elements result(count);
  for (int64_t n = 0; n < count; ++n) {
    Id in[3];
    for (int i = 0; i < context.num_operands(); ++i)
      in[i] = builder.IntegerOf(operands[i][n], context.dtype(i));
    result[n] = builder.OfInteger(
        builder.Wrap(context.result().dtype, function(builder, in)));
  }
  context.SetResult(std::move(result));
}

void NativeElementLoop(NativeContext& context) {
  if (!context.is_small()) return;
  const ElementLoop loop = context.op().element_loop(context);
  if (loop.ternary != nullptr) return;
  Builder& builder = context.builder();
  const Type& type = context.result();
  const int64_t count = type.shape.num_elements();
  Id in[2];
  for (int i = 0; i < context.num_operands(); ++i) {
    const Elements elements = Broadcast(context, i);
    // The bits of a NaN could show in a result that no guard looks at.
    if (!IsFloat(type.dtype))
      builder.GuardAgainstNan(elements, context.dtype(i));
    in[i] = builder.Pointer(builder.Spill(elements, context.dtype(i)));
  }
  const Address out =
      builder.Reserve(count * static_cast<int64_t>(SizeOf(type.dtype)));
  const double nanos =
      kCallNanos + static_cast<double>(count) * loop.nanos_per_element;
  if (loop.unary != nullptr) {
    builder.Call(loop.unary,
                 {in[0], builder.Pointer(out), builder.Constant(count), kNoId},
                 nanos);
  } else {
    const Grid grid = {1, static_cast<int32_t>(count), {{0, 1}, {0, 1}}};
    builder.Call(loop.find_binary(grid, /*is_only_grid=*/true),
                 {in[0], in[1], builder.Pointer(out),
                  builder.Pointer(builder.Intern(&grid, sizeof(grid)))},
                 nanos);
  }
  context.SetResult(Builder::ElementsAt(out, type.dtype, count));
}

}  // namespace mlrt::internal
