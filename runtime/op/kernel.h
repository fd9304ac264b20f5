// How an op binds a kernel, and what the kernel sees when it is called.
//
//   absl::Status PrepareNegate(PrepareContext& context) {
//     const int64_t count = context.shape(0).num_elements();
//     return context.Bind([count](KernelCall& call) {
//       simd::Negate(call.in<float>(0), call.out<float>(), count);
//     });
//   }
//
// Loops and later runs call the kernel again and again until a shape changes,
// so all that follows from shapes and attributes belongs in the captures.

#ifndef MLRT_RUNTIME_OP_KERNEL_H_
#define MLRT_RUNTIME_OP_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/op/op_def.h"
#include "runtime/op/rule_context.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

class Guest;  // runtime/op/guest.h

// What a kernel may ask of the run that calls it. A call may return on another
// thread, so the kernel holds no lock or thread-local across one.
class KernelHost {
 public:
  // An error if the run no longer wants this call. The kernel returns it.
  virtual absl::Status CheckForStop() = 0;
  // Calls `tile(0)` to `tile(count - 1)`, sharing them with idle threads, and
  // checks for a stop between them. The caller takes them from the front and
  // helpers from the back, so a loop's repeated calls keep their data in the
  // same caches. A hand-over costs about a microsecond. A tile may not use the
  // host, and should take well under a millisecond.
  virtual absl::Status ParallelFor(int64_t count,
                                   absl::FunctionRef<void(int64_t)> tile) = 0;

  // Has the product of `guest` computed, perhaps in one pass with those of
  // other fibers. Gives nothing if this host leaves that to the kernel.
  virtual std::optional<absl::Status> Meet(Guest& /*guest*/) {
    return std::nullopt;
  }

  // The most threads that could share a call's tiles.
  virtual int NumThreads() const { return 1; }
  virtual uint64_t Seed() const { return 0; }

 protected:
  ~KernelHost() = default;
};

// Elementwise work on the result of a product, which is done tile by tile while
// each is in the cache. It sees that result as a matrix, whose rows run along
// the last axis.
class Epilogue {
 public:
  struct Tile {
    int64_t first_row;
    int64_t rows;
    int64_t first_column;
    int64_t columns;
  };

  // `elements` are dense. Thread-safe.
  virtual void Finish(const Tile& tile, const void* elements) const = 0;

 protected:
  ~Epilogue() = default;
};

// One call of a kernel.
class KernelCall {
 public:
  KernelCall(Value* registers, KernelHost* host, MemoryBudget* budget,
             const Epilogue* epilogue = nullptr)
      : registers_(registers),
        host_(host),
        budget_(budget),
        epilogue_(epilogue) {}

  // The elements of operand `i`, and of result `i` for a kernel from Bind().
  // They are aligned for their type only, and no result overlaps an operand.
  template <typename T = void>
  const T* in(int i) const {
    return operand(i).data<T>();
  }
  template <typename T = void>
  T* out(int i = 0) const {
    return result(i).mutable_data<T>();
  }

  const Value& operand(int i) const { return registers_[operands_[i]]; }
  // Whether nothing reads operand `i` after this call.
  bool is_last_use(int i) const { return i < 32 && (movable_ >> i & 1) != 0; }
  // Moves the operand out on its last use, and shares it otherwise. Neither
  // operand(i) nor in(i) may follow.
  Value Take(int i) const {
    Value& value = registers_[operands_[i]];
    if (is_last_use(i) && value.is_counted()) return std::move(value);
    return value;
  }
  // A kernel from BindValues() must set this. It may still hold an earlier
  // call's result, whose storage Value::Reset() reuses.
  Value& result(int i = 0) const { return registers_[results_[i]]; }

  // If there is one, the result has no storage, and each tile of it goes here.
  const Epilogue* epilogue() const { return epilogue_; }

  KernelHost& host() const { return *host_; }
  MemoryBudget* budget() const { return budget_; }
  // Working memory, aligned to kAlignment.
  absl::StatusOr<Value> Scratch(size_t bytes) const {
    return Value::Allocate(DType::kU8, {static_cast<int64_t>(bytes)}, budget_);
  }

  // For the caller. Bit `i` of `movable` marks a last use of operand `i`.
  void Select(const uint32_t* operands, const uint32_t* results,
              uint32_t movable) {
    operands_ = operands;
    results_ = results;
    movable_ = movable;
  }
  absl::Status& error() { return error_; }

 private:
  Value* const registers_;
  const uint32_t* operands_ = nullptr;
  const uint32_t* results_ = nullptr;
  uint32_t movable_ = 0;
  KernelHost* const host_;
  MemoryBudget* const budget_;
  const Epilogue* const epilogue_;
  absl::Status error_;
};

// A bound kernel. Small captures are stored in place.
class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() { Clear(); }

  // Returns false after leaving the cause in `call.error()`.
  bool operator()(KernelCall& call) const { return run_(call, storage_); }

  template <typename Function>
  absl::Status Assign(Function function) {
    static_assert(alignof(Function) <= alignof(void*));
    Clear();
    if constexpr (sizeof(Function) <= sizeof(storage_)) {
      new (storage_) Function(std::move(function));
      run_ = [](KernelCall& call, const void* storage) {
        return Invoke(*static_cast<const Function*>(storage), call);
      };
      if constexpr (!std::is_trivially_destructible_v<Function>) {
        destroy_ = [](void* storage) {
          static_cast<Function*>(storage)->~Function();
        };
      }
    } else {
      void* block = AllocateBlock(sizeof(Function), nullptr);
      if (block == nullptr) return OutOfMemory(sizeof(Function), nullptr);
      new (storage_) Function*(new (block) Function(std::move(function)));
      run_ = [](KernelCall& call, const void* storage) {
        return Invoke(**static_cast<const Function* const*>(storage), call);
      };
      destroy_ = [](void* storage) {
        Function* stored = *static_cast<Function**>(storage);
        stored->~Function();
        FreeBlock(stored, sizeof(Function), nullptr);
      };
    }
    return absl::OkStatus();
  }

 private:
  template <typename Function>
  static bool Invoke(const Function& function, KernelCall& call) {
    if constexpr (std::is_void_v<decltype(function(call))>) {
      function(call);
    } else if (absl::Status status = function(call); !status.ok())
        [[unlikely]] {
      call.error() = std::move(status);
      return false;
    }
    return true;
  }

  void Clear() {
    if (destroy_ != nullptr) std::exchange(destroy_, nullptr)(storage_);
  }

  bool (*run_)(KernelCall&, const void*) = nullptr;
  alignas(void*) std::byte storage_[48];
  void (*destroy_)(void*) = nullptr;
};

// What `prepare` sees: the real shapes of the operands, and the results as the
// `shapes` rule left them, except that an op with a body sets their shapes
// itself. It must end with one of the Bind functions.
class PrepareContext : public RuleContext {
 public:
  PrepareContext(const RuleContext& rules, const PackedOperands& packed,
                 Kernel& kernel, bool has_epilogue = false)
      : RuleContext(rules),
        packed_(packed),
        kernel_(kernel),
        has_epilogue_(has_epilogue) {}

  // Binds `function(KernelCall&)`, which returns void or absl::Status. It fills
  // results that the caller provides, so their shapes must be static.
  template <typename Function>
  absl::Status Bind(Function function) {
    fills_results_ = true;
    return kernel_.Assign(std::move(function));
  }
  // Binds a function that sets its own results: a list, an operand updated in
  // place, or a tensor whose shape depends on the data.
  template <typename Function>
  absl::Status BindValues(Function function) {
    fills_results_ = false;
    return kernel_.Assign(std::move(function));
  }
  // For results that have no elements.
  absl::Status BindNothing();
  // Binds the kernel for a result that is the run of operand 0's bytes from
  // `byte_offset` on. It shares or copies them, whichever is better.
  absl::Status BindBytesOfOperand(size_t byte_offset = 0);

  // What `pack` made of operand `i`, or null. It outlives the kernel.
  template <typename Packed>
  const Packed* packed(int i) const {
    return static_cast<const Packed*>(packed_[i]);
  }
  // For an op with a body, these belong to the first op in that.
  const PackedOperands& packed_operands() const { return packed_; }

  // Whether the calls will have one.
  bool has_epilogue() const { return has_epilogue_; }

  // For an op that learns its cost as it prepares, and so spares its rule.
  void SetCost(double nanos) { cost_ = kCallNanos + nanos; }
  double cost() const { return cost_ > 0 ? cost_ : EstimateCost(*this); }

  bool fills_results() const { return fills_results_; }

 private:
  PackedOperands packed_;
  Kernel& kernel_;
  bool has_epilogue_;
  double cost_ = 0;
  bool fills_results_ = false;
};

// Up to this size, copying a tensor's bytes is cheaper than sharing them.
inline constexpr size_t kLargestCopiedView = 2048;

// What BindBytesOfOperand() does, for a kernel from BindValues() that learns
// the offset only when it is called.
absl::Status SetResultToBytesOfOperand(KernelCall& call, const Shape& shape,
                                       size_t byte_offset);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_OP_KERNEL_H_
