#ifndef MLRT_RUNTIME_VALUE_VALUE_H_
#define MLRT_RUNTIME_VALUE_VALUE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/value/dtype.h"
#include "runtime/value/memory.h"
#include "runtime/value/shape.h"

namespace mlrt::internal {

// What a reference-counted Value points to.
struct HeapObject {
  explicit HeapObject(void (*destroy)(HeapObject*)) : destroy(destroy) {}

  void (*const destroy)(HeapObject*);  // Called when the last reference goes.
  std::atomic<int64_t> references = 1;
};

// A tensor of rank 1 or more: dense, in row-major order.
struct Tensor : HeapObject {
  using HeapObject::HeapObject;

  void* data = nullptr;
  // Bytes at `data` that this tensor may write. It is 0 if they belong to
  // another tensor or to the outside.
  size_t capacity = 0;
  bool is_external = false;  // The bytes are a constant's or a caller's.
  bool is_borrowed = false;  // They are a caller's, who could change them.
  MemoryBudget* budget = nullptr;
  Shape shape;
};

// What a register holds: nothing, a tensor, a list, a future or a promise.
//
//   Value count = Value::Of<int64_t>(3);
//   MLRT_ASSIGN_OR_RETURN(Value x,
//                         Value::Allocate(DType::kF32, {2, 3}, budget));
//   x.mutable_data<float>()[0] = 1;
//
// A tensor of rank 0 is always stored in the Value itself, so its data moves
// with the Value. Larger ones are shared by copies, and only a sole owner may
// write. An empty optional and a future's missing payload are both "none".
class Value {
 public:
  enum class Kind : uint8_t {
    kNone = 0,
    kScalar = 1,
    kPromise = 2,
    kTensor = 4,  // This one and those after it count references.
    kList = 5,
    kFuture = 6,
  };

  Value() = default;
  Value(const Value& other) : payload_(other.payload_), tag_(other.tag_) {
    if (is_counted())
      object()->references.fetch_add(1, std::memory_order_relaxed);
  }
  Value(Value&& other) noexcept
      : payload_(other.payload_), tag_(std::exchange(other.tag_, 0)) {}
  Value& operator=(const Value& other) {
    Value(other).swap(*this);
    return *this;
  }
  Value& operator=(Value&& other) noexcept {
    Value(std::move(other)).swap(*this);
    return *this;
  }
  ~Value() {
    if (is_counted()) DropReference(object());
  }
  void swap(Value& other) noexcept {
    const uint64_t payload = payload_;  // std::swap() would bypass the union.
    payload_ = other.payload_;
    other.payload_ = payload;
    std::swap(tag_, other.tag_);
  }

  // ---- Making tensors. `shape` must be static; `budget` may be null. ----

  template <typename T>
  static Value Of(T scalar) {
    Value value = Zero(DTypeOf<T>());
    std::memcpy(&value.payload_, &scalar, sizeof(T));
    return value;
  }
  static Value Zero(DType dtype) { return Value(0, Tag(Kind::kScalar, dtype)); }
  // The elements are not initialized. There is room for at least
  // `min_capacity` bytes, for a tensor that will grow.
  static absl::StatusOr<Value> Allocate(DType dtype, const Shape& shape,
                                        MemoryBudget* budget,
                                        size_t min_capacity = 0);
  static absl::StatusOr<Value> CopyOf(DType dtype, const Shape& shape,
                                      const void* data, MemoryBudget* budget);
  // A tensor over bytes that `owner` keeps alive. They are never written.
  static absl::StatusOr<Value> External(DType dtype, const Shape& shape,
                                        const void* data,
                                        std::shared_ptr<const void> owner);
  // A tensor that shares the bytes of `base`, starting at `byte_offset`.
  static absl::StatusOr<Value> View(Value base, const Shape& shape,
                                    size_t byte_offset, MemoryBudget* budget);
  // A small i64 vector, such as a shape or some axes.
  static Value OfInts(absl::Span<const int64_t> ints);

  // ---- Any value. ----

  Kind kind() const { return static_cast<Kind>(tag_ & kKindMask); }
  bool is_none() const { return kind() == Kind::kNone; }
  bool is_scalar() const { return kind() == Kind::kScalar; }
  bool is_tensor() const { return is_scalar() || kind() == Kind::kTensor; }
  bool is_list() const { return kind() == Kind::kList; }
  bool is_counted() const { return (tag_ & kCountedBit) != 0; }
  // For a counted value: whether no other Value refers to its object.
  bool is_sole_owner() const {
    return object()->references.load(std::memory_order_acquire) == 1;
  }
  // Of a tensor, or of a list's elements.
  DType dtype() const { return static_cast<DType>((tag_ >> kDTypeShift) & 31); }

  // ---- Tensors, scalars included. ----

  const Shape& shape() const {
    return is_counted() ? tensor()->shape : kScalarShape;
  }
  int64_t num_elements() const { return shape().num_elements(); }
  size_t num_bytes() const { return num_elements() * SizeOf(dtype()); }
  template <typename T = void>
  const T* data() const {
    return static_cast<const T*>(is_counted() ? tensor()->data : scalar_);
  }
  // Only while is_writable(), or for a tensor just allocated.
  template <typename T = void>
  T* mutable_data() {
    return static_cast<T*>(is_counted() ? tensor()->data : scalar_);
  }
  // Element `index` of an integer or bool tensor, whatever its width. Any other
  // gives its bits, as an importer may look before a rule refuses it.
  int64_t IntAt(int64_t index) const;
  std::vector<int64_t> ToInts() const;

  bool is_external() const { return is_counted() && tensor()->is_external; }
  bool is_borrowed() const { return is_counted() && tensor()->is_borrowed; }
  bool is_writable() const {
    return !is_counted() || (tensor()->capacity != 0 && is_sole_owner());
  }
  // Gives this tensor a new shape, leaving its bytes as they are, if it is
  // writable and has room. Returns whether it did.
  bool TryResize(const Shape& shape);
  // Makes this a writable tensor of `dtype` and `shape`, reusing what it
  // holds if it can. The elements are not initialized.
  absl::Status Reset(DType dtype, const Shape& shape, MemoryBudget* budget);
  // Makes this tensor writable, copying it if it is shared.
  absl::Status MakeWritable(MemoryBudget* budget);
  // Makes this tensor writable with a shape that has at least as many
  // elements. Its bytes stay at the front. It keeps spare capacity, so that
  // growing it again and again takes linear time.
  absl::Status Grow(const Shape& shape, MemoryBudget* budget);

  // ---- For the rest of the runtime. ----

  // Takes over one reference to `object`.
  static Value Adopt(Kind kind, HeapObject* object, DType dtype = {}) {
    return Value(reinterpret_cast<uintptr_t>(object), Tag(kind, dtype));
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  HeapObject* object() const { return reinterpret_cast<HeapObject*>(payload_); }
  Tensor* tensor() const { return static_cast<Tensor*>(object()); }
  // Becomes none without dropping a reference.
  void Forget() { tag_ = 0; }
  // Becomes `other` without adding a reference. Forget() must undo it.
  void Borrow(const Value& other) {
    payload_ = other.payload_;
    tag_ = other.tag_;
  }
  // The bytes of a value that is known to be a scalar.
  uint64_t scalar_bits() const { return payload_; }
  void set_scalar_bits(uint64_t bits) { payload_ = bits; }

  // The kind, the element type and the shape in one word, so that one compare
  // tells a prepared op that nothing changed. Equal tags mean equal shapes
  // only if IsExact(): a shape with a very large dimension does not fit.
  uint64_t tag() const { return tag_; }
  static uint64_t TensorTag(DType dtype, const Shape& shape);
  static bool IsExact(uint64_t tag) { return (tag >> kShapeShift) != kInexact; }

 private:
  static constexpr uint64_t kKindMask = 7;
  static constexpr uint64_t kCountedBit = 4;
  static constexpr int kDTypeShift = 3;
  static constexpr int kShapeShift = 8;
  static constexpr uint64_t kInexact = 15;  // Stands where the rank would.
  static const Shape kScalarShape;

  Value(uint64_t payload, uint64_t tag) : payload_(payload), tag_(tag) {}

  static uint64_t Tag(Kind kind, DType dtype) {
    return static_cast<uint64_t>(kind) | static_cast<uint64_t>(dtype)
                                             << kDTypeShift;
  }
  static Value AdoptTensor(Tensor* tensor, DType dtype, const Shape& shape);
  static void DropReference(HeapObject* object);

  // A scalar is written as its own type and moved as a word. Only a union tells
  // the compiler that those are the same bytes.
  union {
    uint64_t payload_ = 0;
    std::byte scalar_[sizeof(uint64_t)];
  };
  uint64_t tag_ = 0;
};

// Whether two tensors have the same type, shape and bytes.
bool SameBits(const Value& a, const Value& b);

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_VALUE_VALUE_H_
