// Small tensors in a Graph.
//
// A tensor is a list that says where each element is: in a constant, in memory,
// in an integer, or in a lane of a vector. So an op that only moves elements
// makes no code. Arithmetic *packs* the elements that it wants into vectors,
// which costs nothing where they already lie side by side.

#ifndef MLRT_RUNTIME_OP_NATIVE_BUILDER_H_
#define MLRT_RUNTIME_OP_NATIVE_BUILDER_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "runtime/op/native/buffers.h"
#include "runtime/op/native/graph.h"
#include "runtime/value/value.h"

namespace mlrt::internal::native {

// The largest tensors that native code computes, and that it reads whole.
inline constexpr int64_t kMostComputedElements = 1024;
inline constexpr int64_t kMostReadElements = 8192;

// A float is never in an integer. Any other element is never in a lane, except
// for a bool, as a mask. In an integer, it is extended to 64 bits.
struct Element {
  enum class Kind : uint8_t { kAbsent, kConstant, kMemory, kInteger, kLane };

  static Element Constant(int64_t bits) {
    return {.kind = Kind::kConstant, .value = bits};
  }
  static Element Float(DType dtype, double value);

  bool is_absent() const { return kind == Kind::kAbsent; }
  bool operator==(const Element&) const = default;

  Kind kind = Kind::kAbsent;
  DType lane = DType::kF32;  // Of its vector.
  Id node = kNoId;           // The base address, the integer or the vector.
  int64_t value = 0;         // The bits, or an offset in bytes.
};
using Elements = std::vector<Element>;

// It has a constant, an address or elements. Only in elements may a NaN have
// other bits than in the interpreter.
struct Tensor {
  // Whether ElementsOf() may be asked for it.
  bool is_readable() const;

  DType dtype = {};
  Shape shape;
  const Value* constant = nullptr;  // It outlives the routine.
  Address address;
  Elements elements;
  // A tensor in memory may have one unknown dimension, which this gives.
  Id open_length = kNoId;
  int buffer = -1;  // Its number, if the tensor is the whole of one.
};

class Builder : public Graph {
 public:
  // `vector_bytes` is also the width of the kernels' vectors, on which the
  // order of their sums depends. Arithmetic packs up to `packed_bytes` at once,
  // which changes no result.
  Builder(int vector_bytes, int packed_bytes)
      : vector_bytes_(vector_bytes), packed_bytes_(packed_bytes) {}

  int Lanes(DType dtype) const {
    return vector_bytes_ / static_cast<int>(SizeOf(dtype));
  }
  int PackedLanes(DType dtype) const {
    return packed_bytes_ / static_cast<int>(SizeOf(dtype));
  }
  // Whether such a tensor is better updated lane by lane than in memory.
  bool FitsFewVectors(DType dtype, int64_t count) const {
    return IsFloat(dtype) && count <= int64_t{4} * Lanes(dtype);
  }
  // The narrowest that holds `count` elements.
  static VectorType TypeFor(DType lane, int64_t count);
  // Whether the routine has outgrown the limits on its size and on the time
  // that making it takes.
  bool is_full() const;
  // Counts a copy of `tensor` toward that, though it makes no code.
  void NoteCopy(const Tensor& tensor) {
    elements_handled_ += std::ssize(tensor.elements);
  }

  Elements ElementsOf(const Tensor& tensor);
  static Elements ElementsAt(Address address, DType dtype, int64_t count);
  static void AppendLanes(Elements& elements, Id vector, DType lane,
                          int64_t count);
  Element OfInteger(Id integer) const;
  Id IntegerOf(const Element& element, DType dtype);

  // The elements, which fit in one vector, in its first lanes.
  Id Pack(absl::Span<const Element> elements, DType lane, bool is_mask = false);

  // Calls `function` for each vector's worth of the operands, which are equally
  // long, and gives the lanes of its results.
  struct Operand {
    const Elements& elements;
    bool is_mask = false;
  };
  Elements Map(DType lane, std::initializer_list<Operand> operands,
               absl::FunctionRef<Id(VectorType, const Id*)> function);
  Elements Map(Op op, DType lane, const Elements& a, const Elements& b);

  void StoreElements(const Elements& elements, DType dtype, Address to);
  // Stores them in the workspace.
  Address Spill(const Elements& elements, DType dtype);
  // The tensor is readable, or else in memory.
  Address AddressOf(const Tensor& tensor);

  // Of two NaNs, a processor keeps the one that comes first, and the kernels
  // leave that order to the C++ compiler. So no NaN may leave native code.
  void GuardAgainstNan(const Elements& elements, DType dtype);

  Buffers& buffers() { return buffers_; }
  // The routine is of no use if it reads a buffer as that was before a write.
  void NoteUse(const Tensor& tensor) {
    reads_the_past_ |= tensor.buffer >= 0 &&
                       tensor.address.base != buffers_.bases[tensor.buffer];
  }
  bool reads_the_past() const { return reads_the_past_; }
  // Loads now whichever of the elements are still in memory.
  Elements Fetch(Elements elements, DType dtype);

  // Keeps an object for as long as the routine lives.
  template <typename T>
  T& Keep(const std::shared_ptr<T>& object) {
    kept_.push_back(object);
    return *object;
  }
  std::vector<std::shared_ptr<const void>> TakeKept() {
    return std::move(kept_);
  }

 private:
  Id Gather(absl::Span<const Element> elements, VectorType type, bool is_mask);

  const int vector_bytes_;
  const int packed_bytes_;
  int64_t elements_handled_ = 0;
  Buffers buffers_{*this};
  bool reads_the_past_ = false;
  std::vector<std::shared_ptr<const void>> kept_;
};

}  // namespace mlrt::internal::native

#endif  // MLRT_RUNTIME_OP_NATIVE_BUILDER_H_
