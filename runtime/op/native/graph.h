// A routine as a list of operations on 64-bit integers and on vectors. It names
// no instruction set: a back end in runtime/native/ turns it into machine code.
//
// A routine is a transaction. It either reaches its end, or fails a guard and
// *gives up*, and then the interpreter does the same work from the start. So it
// reports no errors, and leaves every rare case to a guard.

#ifndef MLRT_RUNTIME_OP_NATIVE_GRAPH_H_
#define MLRT_RUNTIME_OP_NATIVE_GRAPH_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/value/dtype.h"

namespace mlrt::internal::native {

using Id = int32_t;  // A node's place in its graph.
inline constexpr Id kNoId = -1;
inline constexpr int kMostVectorBytes = 64;

// The inputs are called a, b, c and d.
enum class Op : uint8_t {
  // These need no code.
  kConstant,        // The immediate.
  kVectorConstant,  // At the immediate in the pool.
  kWorkspace,       // The address of the routine's own memory.
  kPool,            // That of its constants.
  // On integers or vectors.
  kVariable,  // a, until a kAssign changes it.
  kLoad,      // From a + immediate.
  kAdd,
  kSub,
  kMul,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,  // By b modulo 64, or for a vector by the immediate.
  kShiftRightSigned,
  kCompare,  // 0 or 1, or a mask: lanes of all ones or all zeros.
  kSelect,   // c if a and b meet the condition, and otherwise d.
  // These give integers.
  kShiftRight,
  kQuotient,     // Rounded toward zero. It must not overflow.
  kFloorDivide,  // By the immediate, which is above 1.
  kWrap,         // The low bits, extended as the element type says.
  kTruncate,     // Lane 0, or the lowest integer if that does not fit.
  kMaskBits,     // A bit for each lane in which a and b meet the condition.
  // These give vectors.
  kBroadcast,  // One element from a + immediate.
  kShuffle,    // Of a and b, by the pattern that the immediate numbers.
  kDiv,
  kMin,  // b, unless a is less.
  kMax,  // b, unless a is greater.
  kSqrt,
  kRound,        // The immediate is a Rounding.
  kMulAdd,       // a * b + c, rounded once.
  kNegMulAdd,    // c - a * b
  kMulSub,       // a * b - c
  kResize,       // Floats of the other size.
  kFromLanes,    // f32 from i32.
  kFromInteger,  // Into lane 0.
  kFromBits,
  // These have effects.
  kCall,    // The function at the immediate. It may return a bool.
  kStore,   // b to a + immediate.
  kAssign,  // a = b
  kLabel,   // The immediate numbers it, for the next two.
  kJump,
  kBranch,  // If a and b meet the condition.
};

enum class Condition : uint8_t {
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kBelow,  // These two are for unsigned integers.
  kBelowEqual,
  kUnordered,  // These two are for vectors.
  kSignSet,    // Of a alone.
};

enum class Rounding : uint8_t { kNearest, kDown, kUp };

// Lanes beyond those that hold elements have any value. An operation may read a
// vector as a narrower or a wider one.
struct VectorType {
  DType lane;  // f32 or f64, and for some operations i32.
  int bytes;   // 16, 32 or 64. A load or a store may also have 4 or 8.
};

struct Node {
  bool is_vector() const {
    return bytes != 0 && op != Op::kTruncate && op != Op::kMaskBits;
  }
  bool needs_code() const { return op >= Op::kVariable; }
  bool has_effect() const { return op >= Op::kCall; }
  bool has_result() const { return op <= Op::kCall; }

  bool operator==(const Node&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Node& node) {
    return Hash::combine(std::move(hash), node.op, node.bytes, node.in,
                         node.immediate);
  }

  Op op;
  Condition condition = Condition::kEqual;
  DType dtype = DType::kI64;
  uint8_t bytes = 0;  // Of the vectors that it works on, if any.
  std::array<Id, 4> in = {kNoId, kNoId, kNoId, kNoId};
  int64_t immediate = 0;
};

struct Address {
  Id base = kNoId;
  int64_t offset = 0;  // It fits in 32 bits.
};

// For each 4 bytes of a result: which 4 of a, or from kSecondSource on, of b.
using Pattern = std::array<int8_t, kMostVectorBytes / 4>;
inline constexpr int8_t kSecondSource = kMostVectorBytes / 4;
inline constexpr int8_t kAnyWord = -1;

enum class Label : int32_t { kGiveUp = 0 };

// It folds integer constants, and computes nothing twice.
class Graph {
 public:
  Graph();

  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& operator[](Id id) const { return nodes_[id]; }
  const Pattern& pattern(const Node& shuffle) const {
    return patterns_[shuffle.immediate];
  }
  int num_labels() const { return num_labels_; }
  // Roughly what all the nodes so far take.
  double nanos() const { return nanos_; }
  void AddNanos(double nanos) { nanos_ += nanos; }

  // ---- Memory. ----

  static constexpr Id kWorkspace = 0;
  static constexpr Id kPool = 1;
  // Bytes of the workspace that nothing else uses.
  Address Reserve(int64_t bytes);
  int64_t workspace_bytes() const { return workspace_bytes_; }
  // Where these bytes are in the pool, aligned for a vector of their size.
  Address Intern(const void* data, size_t bytes);
  const std::string& pool() const { return pool_; }

  // Memory may be loaded at any later time, so it must not change while the
  // result is in use, except after NoteOverwrite(). Equal loads are one node.
  // Reload() makes a new one.
  Id Load(DType dtype, Address from);
  Id Reload(Address from);
  Id Load(VectorType type, Address from);
  Id Broadcast(VectorType type, Address from);
  void Store(DType dtype, Address to, Id integer);
  void Store(VectorType type, Address to, Id vector);
  // Memory that earlier loads have read changes from here on.
  void NoteOverwrite() {
    overwrites_.push_back(static_cast<Id>(nodes_.size()));
  }
  // Whether a load could wait until that later node.
  bool MayPutOff(Id load, Id until) const;

  // ---- Integers. ----

  Id Constant(int64_t value);
  std::optional<int64_t> ConstantOf(Id id) const;
  // a - b, if that is plainly a constant.
  std::optional<int64_t> Difference(Id a, Id b) const;
  Id Integer(Op op, Id a, Id b);
  Id Add(Id a, int64_t b) { return Integer(Op::kAdd, a, Constant(b)); }
  Id Pointer(Address address) { return Add(address.base, address.offset); }
  Id Wrap(DType dtype, Id a);
  Id Compare(Condition condition, Id a, Id b);
  Id Select(Id condition, Id a, Id b);
  // Of integers of type `dtype`. It gives up if `b` is 0 or -1.
  struct Division {
    Id quotient;
    Id remainder;
  };
  Division Divide(DType dtype, Id a, Id b, bool rounds_down);

  // ---- Vectors. ----

  Id Vector(Op op, VectorType type, Id a, Id b = kNoId, Id c = kNoId);
  Id VectorWith(Op op, VectorType type, Id a, int64_t immediate);
  Id VectorConstant(VectorType type, const void* data);
  Id SplatBits(VectorType type, uint64_t bits);
  Id Splat(VectorType type, double value);
  Id Compare(Condition condition, VectorType type, Id a, Id b);
  // These two look at the sign of each lane of `mask`.
  Id Select(VectorType type, Id mask, Id a, Id b);
  Id MaskBits(VectorType type, Id mask);
  Id Shuffle(VectorType type, Id a, Id b, const Pattern& pattern);

  // ---- Control. ----

  Id Variable(Id initial, int vector_bytes = 0);
  // A variable that is never negative.
  Id Counter(Id initial);
  bool IsCounter(Id id) const;
  // Whether it is plainly a counter plus a constant, of any width.
  bool FollowsCounter(Id id) const;
  // Assigns all at once. Returns `condition` as it was before that.
  Id Assign(const std::vector<Id>& variables, std::vector<Id> values,
            Id condition = kNoId);
  Label NewLabel() { return Label{num_labels_++}; }
  void Bind(Label label);
  void Jump(Label label);
  void Branch(Id condition, bool if_true, Label label);
  void Guard(Id condition) { Branch(condition, false, Label::kGiveUp); }
  template <typename Function>
  Id Call(Function* function, std::array<Id, 4> arguments, double nanos) {
    nanos_ += nanos;
    has_calls_ = true;
    return Append({.op = Op::kCall,
                   .in = arguments,
                   .immediate = reinterpret_cast<intptr_t>(function)});
  }
  bool has_calls() const { return has_calls_; }

  // Spans a loop's body or a branch, whose nodes later code cannot use.
  class Scope {
   public:
    explicit Scope(Graph& graph)
        : graph_(graph), first_(static_cast<Id>(graph.nodes_.size())) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Graph& graph_;
    const Id first_;
  };

 private:
  Id Append(const Node& node);
  Id FindOrAppend(const Node& node);
  // A node of `op` that tests what `truth` tests.
  Node Testing(Op op, Id truth);
  Node Testing(Op op, VectorType type, Id mask) const;
  std::pair<Id, int64_t> SplitSum(Id id) const;
  Id FloorDivide(Id a, int64_t divisor);
  // How many lanes of a constant have these bits, or -1 if it is no constant.
  int LanesWith(Id constant, VectorType type, uint64_t bits) const;

  std::vector<Node> nodes_;
  absl::flat_hash_map<Node, Id> known_;
  std::vector<Id> overwrites_;
  std::vector<Pattern> patterns_;
  absl::flat_hash_map<Pattern, int> known_patterns_;
  std::string pool_;
  absl::flat_hash_map<std::string, int64_t> interned_;
  int64_t workspace_bytes_ = 0;
  int num_labels_ = 1;
  double nanos_ = 0;
  bool has_calls_ = false;
};

}  // namespace mlrt::internal::native

#endif  // MLRT_RUNTIME_OP_NATIVE_GRAPH_H_
