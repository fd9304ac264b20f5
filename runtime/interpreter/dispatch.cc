// The dispatch loop. Each code ends with a jump of its own to the next,
// which lets the processor predict each from the one before.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "runtime/base/status.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/interpreter/native_calls.h"
#include "runtime/link/prepared_op.h"
#include "runtime/value/list.h"

namespace mlrt::internal {
namespace {

template <typename T>
T FromBits(uint64_t bits) {
  T value;
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <typename T>
T Load(const Value& scalar) {
  return FromBits<T>(scalar.scalar_bits());
}

// Writes the whole word, so that a later load of it need not wait.
template <typename T>
uint64_t Store(Value& scalar, T value) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  scalar.set_scalar_bits(bits);
  return bits;
}

[[gnu::cold]] bool FailAt(Interpreter& interpreter, Frame& frame,
                          const Code& code, const absl::Status& error) {
  frame.at = &frame.function.details[code.detail];
  return interpreter.Fail(error);
}

[[gnu::noinline]] bool Prepare(Interpreter& interpreter, Frame& frame,
                               const Code& code) {
  const absl::Status status = frame.PreparedOpAt(code.c).Prepare(
      *frame.function.source, frame.registers(),
      frame.function.details[code.detail]);
  return status.ok() || FailAt(interpreter, frame, code, status);
}

[[gnu::noinline]] bool Reallocate(Interpreter& interpreter, Frame& frame,
                                  const Code& code, Value& result,
                                  const PreparedOp::Result& wanted) {
  const absl::Status status =
      result.Reset(wanted.dtype, wanted.shape, interpreter.attempt.budget);
  return status.ok() || FailAt(interpreter, frame, code, status);
}

[[gnu::noinline]] bool Tidy(Interpreter& interpreter, Frame& frame,
                            const Detail& op) {
  int32_t nanos = 0;
  bool has_list = false;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    Value& operand = frame[op.operands[i]];
    has_list |= operand.is_list();
    if (has_list) nanos = std::max(nanos, Interpreter::NanosToTouch(operand));
    if (op.is_last_use[i]) Recycle(operand);
  }
  const Value& result = frame[op.results[0]];
  if (has_list || result.is_list())
    nanos = std::max(nanos, Interpreter::NanosToTouch(result));
  return interpreter.Spend(nanos);
}

// In the steady state, this is a compare for each operand and result, and a
// call.
template <bool kMayBeNative = false>
[[gnu::always_inline]] inline bool CallOp(
    Interpreter& interpreter, Frame& frame, const Code& code, KernelCall& call,
    const Register* operands, size_t num_operands, const Register* results,
    size_t num_results, uint32_t movable) {
  PreparedOp& prepared = frame.PreparedOpAt(code.c);
  if (!prepared.has_fixed_operands) {
    uint64_t changed = num_operands == 0 ? prepared.tags()[0] : 0;
    for (size_t i = 0; i < num_operands; ++i)
      changed |= frame[operands[i]].tag() ^ prepared.tags()[i];
    if (changed != 0 && !Prepare(interpreter, frame, code)) [[unlikely]]
      return false;
  }
  if (!interpreter.Spend(prepared.cost)) [[unlikely]]
    return false;
  if (prepared.fills_results) [[likely]] {
    const PreparedOp::Result* wanted =
        prepared.results(std::max<size_t>(num_operands, 1));
    for (size_t i = 0; i < num_results; ++i) {
      Value& result = frame[results[i]];
      if (result.tag() == wanted[i].tag && result.is_writable()) [[likely]]
        continue;
      if (!Reallocate(interpreter, frame, code, result, wanted[i]))
        return false;
    }
  }
  interpreter.op_cost = prepared.cost;
  const NativeOutcome native =
      kMayBeNative && prepared.fills_results
          ? RunNativeOp(interpreter, frame, frame.function.details[code.detail])
          : NativeOutcome::kLeftToInterpreter;
  if (native == NativeOutcome::kAborted) return false;
  if (native == NativeOutcome::kLeftToInterpreter) {
    call.Select(operands, results, movable);
    if (!prepared.kernel(call)) [[unlikely]]
      return FailAt(interpreter, frame, code, call.error());
  }
  return !prepared.needs_tidying ||
         Tidy(interpreter, frame, frame.function.details[code.detail]);
}

// For an op whose result is ready to be written, and has its settled tag.
[[gnu::always_inline]] inline bool CallSettledOp(Interpreter& interpreter,
                                                 Frame& frame, const Code& code,
                                                 const PreparedOp& prepared,
                                                 KernelCall& call) {
  if (!interpreter.Spend(prepared.cost)) [[unlikely]]
    return false;
  interpreter.op_cost = prepared.cost;
  call.Select(prepared.operands, &code.dst, /*movable=*/0);
  if (!prepared.kernel(call)) [[unlikely]]
    return FailAt(interpreter, frame, code, call.error());
  return true;
}

[[gnu::always_inline]] inline bool Push(Interpreter& interpreter, Frame& frame,
                                        const Code& code) {
  constexpr int32_t kPushNanos = 10;
  Value& list = frame[code.dst];
  if (code.dst != code.a) list = std::move(frame[code.a]);
  int32_t nanos =
      list.is_sole_owner() ? kPushNanos : Interpreter::NanosToTouch(list);
  if (frame[code.b].is_counted())
    nanos += Interpreter::NanosToTouch(frame[code.b]);
  if (absl::Status status =
          ListPush(list, frame[code.b], interpreter.attempt.budget);
      !status.ok()) [[unlikely]]
    return FailAt(interpreter, frame, code, status);
  if ((code.flags & 2) != 0) Recycle(frame[code.b]);
  return interpreter.Spend(nanos);
}

[[gnu::noinline]] bool ToScalar(Interpreter& interpreter, Frame& frame,
                                const Code& code) {
  const Value& tensor = frame[code.a];
  if (tensor.num_elements() != 1) {
    return FailAt(
        interpreter, frame, code,
        Invalid("expected one element, found shape ", tensor.shape()));
  }
  Store(frame[code.dst], tensor.IntAt(0));
  return true;
}

[[gnu::noinline]] bool Await(Interpreter& interpreter, Frame& frame,
                             const Code& code) {
  frame.at = &frame.function.details[code.detail];
  return interpreter.Await(Frame::Take(frame[code.a], code.flags != 0),
                           frame[code.dst]);
}

[[gnu::noinline]] void Set(Interpreter& interpreter, Frame& frame,
                           const Code& code) {
  FutureState& promise = *FutureState::Of(frame[code.a]);
  frame[code.a].Forget();
  interpreter.Fulfil(promise,
                     Frame::Take(frame[code.b], (code.flags & 2) != 0));
}

}  // namespace

#if defined(__GNUC__) && !defined(__clang__)
// Or GCC merges the codes' jumps back into one.
[[gnu::optimize("no-crossjumping", "no-gcse")]]
#endif
bool Interpreter::Dispatch(Frame& frame) {
// NOLINTBEGIN(bugprone-macro-parentheses): these make labels and jumps.
#define MLRT_SCALAR_LABEL(form, type, T, expression) \
  &&form##type, &&form##type##Chained,
#define MLRT_OTHER_LABEL(name) &&name,
  static const void* const kLabels[] = {MLRT_SCALAR_CODES(MLRT_SCALAR_LABEL)
                                            MLRT_OTHER_CODES(MLRT_OTHER_LABEL)};
#define MLRT_GO(distance) \
  goto* kLabels[static_cast<int>((pc += (distance))->operation)]
#define MLRT_NEXT_IF(ok)  \
  if (!(ok)) [[unlikely]] \
    return false;         \
  MLRT_GO(1)

  // NOLINTEND(bugprone-macro-parentheses)

  Value* const r = frame.registers();
  const Code* pc = frame.function.code.data();
  KernelCall call(r, this, attempt.budget);
  uint64_t last = 0;  // The bits of the last scalar result.
  MLRT_GO(0);

  // clang-format off
#define MLRT_SCALAR_CODE(form, type, T, expression) \
  form##type:                                          \
    last = r[pc->a].scalar_bits();                     \
  form##type##Chained: {                               \
    const T a = FromBits<T>(last);                     \
    const T b = Load<T>(r[pc->b]);                     \
    last = Store(r[pc->dst], expression);              \
    MLRT_GO(1);                                        \
  }
  MLRT_SCALAR_CODES(MLRT_SCALAR_CODE)
  // clang-format on

DivI64:
ModI64: {
  const auto a = Load<int64_t>(r[pc->a]);
  const auto b = Load<int64_t>(r[pc->b]);
  if (b == 0) return FailAt(*this, frame, *pc, Invalid("division by zero"));
  if (pc->operation == Operation::kDivI64) {
    Store<uint64_t>(r[pc->dst], b == -1 ? -static_cast<uint64_t>(a) : a / b);
  } else {
    const int64_t remainder = b == -1 ? 0 : a % b;
    Store(r[pc->dst],
          remainder != 0 && (remainder ^ b) < 0 ? remainder + b : remainder);
  }
  MLRT_GO(1);
}

#define MLRT_NEXT_IF_SETTLED()                                                \
  if (const PreparedOp& prepared = frame.PreparedOpAt(pc->c);                 \
      r[pc->dst].tag() == prepared.settled_tag && r[pc->dst].is_writable()) { \
    MLRT_NEXT_IF(CallSettledOp(*this, frame, *pc, prepared, call));           \
  }
Op1:
  MLRT_NEXT_IF_SETTLED()
  MLRT_NEXT_IF(CallOp(*this, frame, *pc, call, pc->operands(), 1, &pc->dst, 1,
                      pc->flags));
Op2:
  MLRT_NEXT_IF_SETTLED()
  MLRT_NEXT_IF(CallOp(*this, frame, *pc, call, pc->operands(), 2, &pc->dst, 1,
                      pc->flags));
Op: {
  MLRT_NEXT_IF_SETTLED()
  const Detail& op = frame.function.details[pc->detail];
  MLRT_NEXT_IF(CallOp(*this, frame, *pc, call, op.operands.data(),
                      op.operands.size(), op.results.data(), op.results.size(),
                      op.movable));
}
NativeOp: {
  const Detail& op = frame.function.details[pc->detail];
  const NativeOutcome outcome = RunNativeRows(*this, frame, op);
  if (outcome == NativeOutcome::kAborted) return false;
  if (outcome != NativeOutcome::kLeftToInterpreter)
    MLRT_GO(outcome == NativeOutcome::kPushed ? 2 : 1);
  MLRT_NEXT_IF(CallOp<true>(*this, frame, *pc, call, op.operands.data(),
                            op.operands.size(), op.results.data(),
                            op.results.size(), op.movable));
}

Push:
  MLRT_NEXT_IF(internal::Push(*this, frame, *pc));

CopyScalar:
  last = Store(r[pc->dst], r[pc->a].scalar_bits());
  MLRT_GO(1);
CopyScalars:
  Store(r[pc->dst], r[pc->a].scalar_bits());
  last = Store(r[pc->detail], r[pc->b].scalar_bits());
  MLRT_GO(1);
Copy:
  r[pc->dst] = r[pc->a];
  MLRT_GO(1);
Move:
  // The old value's storage goes to the op that will next write to `a`.
  r[pc->dst].swap(r[pc->a]);
  Recycle(r[pc->a]);
  MLRT_GO(1);
Swap:
  r[pc->dst].swap(r[pc->a]);
  MLRT_GO(1);
Drop:
  Recycle(r[pc->a]);
  MLRT_GO(1);
ToScalar:
  MLRT_NEXT_IF(internal::ToScalar(*this, frame, *pc));

ZeroCounter:
  r[pc->dst].set_scalar_bits(0);
  MLRT_GO(1);
NativeLoop: {
  Value& wait = r[pc->dst];
  if (wait.scalar_bits() > 0) {
    wait.set_scalar_bits(wait.scalar_bits() - 1);
    MLRT_GO(1);
  }
  const NativeOutcome outcome =
      RunNativeLoop(*this, frame, frame.function.details[pc->detail], wait);
  if (outcome == NativeOutcome::kAborted) return false;
  MLRT_GO(outcome == NativeOutcome::kDone ? pc->c : 1);
}
Jump:
  MLRT_GO(pc->c);
JumpUnless:
  if (Load<uint8_t>(r[pc->a]) == 0) MLRT_GO(pc->c);
  MLRT_GO(1);
Switch:
  MLRT_GO(1 + std::min<uint64_t>(r[pc->a].scalar_bits(), pc->b));

#define MLRT_REPEAT_IF(condition)                           \
  if (!(condition)) [[unlikely]]                            \
    MLRT_GO(1);                                             \
  r[pc->dst].set_scalar_bits(r[pc->dst].scalar_bits() + 1); \
  if (!Spend(pc->flags)) [[unlikely]]                       \
    return false;                                           \
  MLRT_GO(pc->c)
RepeatIf:
  MLRT_REPEAT_IF(Load<uint8_t>(r[pc->a]) != 0);
RepeatIfLess:
  MLRT_REPEAT_IF(Load<int64_t>(r[pc->a]) < Load<int64_t>(r[pc->b]));
RepeatUpTo:
  MLRT_REPEAT_IF(Load<int64_t>(r[pc->dst]) + 1 < Load<int64_t>(r[pc->b]));

Set:
  internal::Set(*this, frame, *pc);
  MLRT_GO(1);
Await:
  MLRT_NEXT_IF(internal::Await(*this, frame, *pc));
Handler:
  frame.at = &frame.function.details[pc->detail];
  MLRT_NEXT_IF(extensions.handlers[static_cast<int>(frame.at->handler)](
      *this, frame, *frame.at));
Return:
  return true;
}

}  // namespace mlrt::internal
