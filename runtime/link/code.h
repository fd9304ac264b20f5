// The threaded code that the linker makes of a verified function.
//
// Loops and branches become jumps, and values become the registers of a frame:
//
//   [constants | invariants | parameters | temporaries] [PreparedOps]
//
// The first two groups are fixed. They borrow their values, from the
// program and from the loop's one block of invariants, when a frame is bound.
// An iteration copies none of them and touches no reference count, and every
// operand is still one offset from the frame.

#ifndef MLRT_RUNTIME_LINK_CODE_H_
#define MLRT_RUNTIME_LINK_CODE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "runtime/bytecode/module.h"
#include "runtime/link/packings.h"
#include "runtime/link/spare_frames.h"
#include "runtime/op/body.h"

namespace mlrt::internal {

using Register = uint32_t;

// What a frame keeps before its registers.
inline constexpr size_t kFrameHeaderBytes = 32;

// X(form, type, C++ type, expression of `a` and `b`) for each piece of scalar
// arithmetic that cannot fail. Integers are computed unsigned, to wrap around.
#define MLRT_SCALAR_COMPARISONS(X, type, T) \
  X(Less, type, T, a < b)                   \
  X(LessEqual, type, T, a <= b)             \
  X(Equal, type, T, a == b)                 \
  X(NotEqual, type, T, a != b)
#define MLRT_SCALAR_ARITHMETIC(X, type, T) \
  X(Add, type, T, a + b)                   \
  X(Sub, type, T, a - b)                   \
  X(Mul, type, T, (a) * (b))
#define MLRT_SCALAR_CODES(X)               \
  MLRT_SCALAR_ARITHMETIC(X, I64, uint64_t) \
  MLRT_SCALAR_ARITHMETIC(X, I32, uint32_t) \
  MLRT_SCALAR_ARITHMETIC(X, F32, float)    \
  MLRT_SCALAR_ARITHMETIC(X, F64, double)   \
  MLRT_SCALAR_COMPARISONS(X, I64, int64_t) \
  MLRT_SCALAR_COMPARISONS(X, I32, int32_t) \
  MLRT_SCALAR_COMPARISONS(X, F32, float)   \
  MLRT_SCALAR_COMPARISONS(X, F64, double)  \
  X(Div, F32, float, a / b)                \
  X(Div, F64, double, a / b)               \
  X(Min, I64, int64_t, b < a ? b : a)      \
  X(Max, I64, int64_t, a < b ? b : a)      \
  X(Min, I32, int32_t, b < a ? b : a)      \
  X(Max, I32, int32_t, a < b ? b : a)      \
  X(And, Bool, uint8_t, (a & b) != 0)      \
  X(Or, Bool, uint8_t, (a | b) != 0)       \
  X(Not, Bool, uint8_t, (a | b) == 0)

// X(name) for the other codes. A jump goes to the code `c` places on.
#define MLRT_OTHER_CODES(X)                                                    \
  X(DivI64) /* dst = a / b, which fails if b is 0 */                           \
  X(ModI64)                                                                    \
  X(Op1)         /* dst = op(a), at the PreparedOp `c` bytes into the frame */ \
  X(Op2)         /* dst = op(a, b) */                                          \
  X(Op)          /* Any other op. */                                           \
  X(NativeOp)    /* The same, for one that may have native code. */            \
  X(Push)        /* dst = the list a, on its last use, with b added */         \
  X(CopyScalar)  /* dst = a, where both are known to be scalars */             \
  X(CopyScalars) /* the same, and then detail = b */                           \
  X(Copy)        /* dst = a */                                                 \
  X(Move)        /* dst = a, on the last use of a */                           \
  X(Swap)        /* the same, for a tensor that is small enough to keep */     \
  X(Drop)        /* a is not used again */                                     \
  X(ToScalar)    /* dst = the one element of a */                              \
  X(ZeroCounter) /* dst = 0 */                                                 \
  X(NativeLoop)  /* unless dst counts down, try native code, and jump if it    \
                    ends the loop */                                           \
  X(Jump)                                                                      \
  X(JumpUnless)   /* jump unless a */                                          \
  X(Switch)       /* skip min(a, b) codes, which are jumps */                  \
  X(RepeatIf)     /* if a: count an iteration in dst, and jump back */         \
  X(RepeatIfLess) /* the same if a < b, as i64 */                              \
  X(RepeatUpTo)   /* the same if dst + 1 < b */                                \
  X(Set)          /* set the promise a to b */                                 \
  X(Await)        /* dst = the value of the future a */                        \
  X(Handler)      /* call the function for the Detail's `handler` */           \
  X(Return)

// The code after each scalar one is its *chained* twin, which takes `a` from
// the result of the code before it, still in a machine register. That spares a
// chain of dependent arithmetic a store and a load at each link.
enum class Operation : uint16_t {
#define MLRT_SCALAR_ENUMERATOR(form, type, T, expression) \
  k##form##type, k##form##type##Chained,
#define MLRT_OTHER_ENUMERATOR(name) k##name,
  MLRT_SCALAR_CODES(MLRT_SCALAR_ENUMERATOR)
      MLRT_OTHER_CODES(MLRT_OTHER_ENUMERATOR)
#undef MLRT_SCALAR_ENUMERATOR
#undef MLRT_OTHER_ENUMERATOR
};

struct Code {
  // `a` and `b`, as an array.
  const Register* operands() const {
    return reinterpret_cast<const Register*>(
        reinterpret_cast<const char*>(this) + offsetof(Code, a));
  }

  Operation operation;
  // For a back edge, the rough nanoseconds that the body's own codes take.
  // Otherwise, bit i says that operand i may be moved from.
  uint16_t flags = 0;
  Register dst = 0;
  Register a = 0;
  Register b = 0;
  int32_t c = 0;
  uint32_t detail = 0;  // An index into LinkedFunction::details.
};

// How errors count the iterations of a loop.
struct LoopLabel {
  static LoopLabel Of(const Instruction& loop);

  std::string name;
  int64_t step = 1;
  bool is_within_step = false;
};

// What profiles and tuning files call a loop: its name, or else its location.
std::string_view LoopNameOf(const Instruction& loop);

struct SerialLoop {
  LoopLabel label;
  Register counter;
  int outer;  // The loop around it in the same function, or -1.
};

struct LinkedFunction;

namespace native {
class Site;
}  // namespace native

// What the dispatch loop hands to a function of its own.
enum class Handler : uint8_t {
  kNone,
  kCall,
  kAsync,
  kPromise,
  kForward,
  kVariable,
  kFail,
  kCountIterations,
  kOutsideCall,
  kSetAside,  // These two stream outputs.
  kDeliver,
  kAsyncWhile,
  kPmap,
  kCollect,
  kBeforeOp,  // The rest are probes.
  kAfterOp,
  kBeforeWhile,
  kAfterWhile,
  kBeforeAwait,
};
inline constexpr int kNumHandlers = static_cast<int>(Handler::kBeforeAwait) + 1;

// What a code needs besides its own fields, off the hot path.
struct Detail {
  const Instruction* instruction = nullptr;
  int serial_loop = -1;  // The innermost one around the code.
  absl::InlinedVector<Register, 4> operands;
  absl::InlinedVector<bool, 8>
      is_last_use;  // True only at a value's last mention.
  absl::InlinedVector<Register, 2> results;
  uint32_t movable = 0;  // As KernelCall wants it.

  Handler handler = Handler::kNone;
  const LinkedFunction* callee = nullptr;
  const OperandPackings* packings = nullptr;
  int index = 0;  // Of a variable, a flow, an output or a probe.
  std::unique_ptr<const LoopLabel> label;  // Of a parallel loop.
  std::unique_ptr<const Body> body;        // Of an op that has a region.
  absl::Status error;                      // Of an op that must fail.
  // Of a loop or an op that may get native code. A loop's operands are then the
  // ports of its routines.
  std::shared_ptr<native::Site> native;
  // Of such an op: the next code's detail, if that only pushes its result's
  // rows.
  int push = -1;
  int32_t iteration_nanos = 0;  // Roughly, while such a loop is interpreted.
};

struct LinkedFunction {
  const Function* source = nullptr;
  int index = 0;  // Among the executable's functions.

  std::vector<Code> code;
  std::vector<Detail> details;
  std::vector<SerialLoop> serial_loops;

  // What a new frame's registers borrow: the constants, and the types of
  // scalars, so that scalar codes need write nothing but bits.
  std::vector<Value> initial_registers;
  Register num_fixed_slots = 0;
  std::vector<Register> parameters;
  Detail results;  // Its operands are what the function returns.
  std::vector<uint32_t> prepared_offsets;
  size_t frame_bytes = 0;
  mutable SpareFrames spare_frames{*this};  // After all that it reads.

  // Whether it needs the effect token: it, or a function that it starts, uses a
  // variable that is assigned, or has a part in an effect outside the run.
  bool has_effects = false;
  bool may_wait_outside = false;  // The same for an op that completes later.
  // For a pmap's body: what each iteration does to each flow, if that is to add
  // to a list and nothing else. Such a flow needs no future and no promise.
  std::vector<ListRole> collected_flows;
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LINK_CODE_H_
