#include "kernels/common/native_update.h"

#include <cstdint>
#include <utility>

#include "kernels/common/native_forms.h"

namespace mlrt::internal {

using native::Address;
using native::Buffers;
using native::Builder;
using native::Element;
using native::Elements;
using native::Id;
using native::Op;
using native::VectorType;

NativeUpdate::NativeUpdate(NativeContext& context, const Runs& runs)
    : context_(context),
      builder_(context.builder()),
      runs_(runs),
      target_(context.tensor(0)) {
  if (runs.count <= 0 || runs.count > kMostNativeIntegers || runs.length <= 0 ||
      runs.length > native::kMostComputedElements || !HasStaticRows(context))
    return;
  const int64_t run_bytes =
      runs.length * static_cast<int64_t>(SizeOf(target_.dtype));
  is_in_place_ =
      target_.buffer >= 0 &&
      runs.count * Buffers::BytesToLog(run_bytes) <= Buffers::kMostBytesOfAnOp;
  for (int i = 1; i < context.num_operands(); ++i) {
    is_in_place_ &= context.tensor(i).is_readable() &&
                    context.tensor(i).buffer != target_.buffer;
  }
  is_possible_ = is_in_place_ || context.is_small();
}

void NativeUpdate::SetResult(absl::Span<const Id> positions,
                             const Combine& combine) {
  const int64_t count = target_.shape.num_elements();
  const bool chooses = !is_in_place_ && runs_.are_aligned &&
                       builder_.FitsFewVectors(target_.dtype, count);
  Address copy;
  if (chooses) {
    target_ = {.dtype = target_.dtype, .elements = context_.elements(0)};
  } else if (!is_in_place_) {
    copy = builder_.Spill(context_.elements(0), target_.dtype);
    target_.address = {builder_.Pointer(copy)};
  }
  const Elements updates = context_.elements(runs_.operand);
  auto next = updates.begin();
  for (const Id position : positions) {
    const Elements run(next, next + runs_.length);
    next += runs_.length;
    chooses ? Choose(position, run, combine) : Store(position, run, combine);
  }
  if (chooses || is_in_place_) return context_.SetResult(std::move(target_));
  context_.SetResult(Builder::ElementsAt(copy, target_.dtype, count));
}

// A load of a whole vector would wait long for a store into a part of it.
void NativeUpdate::Choose(Id position, const Elements& run,
                          const Combine& combine) {
  const DType dtype = target_.dtype;
  Elements& old = target_.elements;
  Elements starts;
  Elements repeated;
  for (int64_t i = 0; i < std::ssize(old); ++i) {
    starts.push_back(
        Element::Float(dtype, static_cast<double>(i - i % runs_.length)));
    repeated.push_back(run[i % runs_.length]);
  }
  if (combine) repeated = combine(std::move(repeated), old);
  Elements wanted;
  Builder::AppendLanes(wanted,
                       builder_.Vector(Op::kFromInteger, {dtype, 16}, position),
                       dtype, 1);
  wanted.resize(old.size(), Element(wanted[0]));
  const Elements is_written = builder_.Map(
      dtype, {{starts}, {wanted}}, [&](VectorType type, const Id* in) {
        return builder_.Compare(native::Condition::kEqual, type, in[0], in[1]);
      });
  old = SelectFloats(builder_, dtype, is_written, repeated, old);
}

void NativeUpdate::Store(Id position, Elements run, const Combine& combine) {
  const DType dtype = target_.dtype;
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  Id& base = target_.address.base;
  const Address to = {builder_.Integer(
      Op::kAdd, base,
      builder_.Integer(Op::kMul, position, builder_.Constant(size)))};
  if (combine)
    run = combine(std::move(run), Builder::ElementsAt(to, dtype, runs_.length));
  if (is_in_place_) {
    if (combine || !context_.tensor(runs_.operand).elements.empty())
      builder_.GuardAgainstNan(run, dtype);
    builder_.buffers().Log(to, runs_.length * size);
  }
  builder_.NoteOverwrite();
  builder_.StoreElements(run, dtype, to);
  // With a new base, no earlier load stands for a later one.
  base = is_in_place_ ? builder_.buffers().Renew(target_.buffer)
                      : builder_.Variable(base);
}

}  // namespace mlrt::internal
