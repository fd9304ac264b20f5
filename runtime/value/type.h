#ifndef MLRT_RUNTIME_VALUE_TYPE_H_
#define MLRT_RUNTIME_VALUE_TYPE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/value/dtype.h"
#include "runtime/value/shape.h"
#include "runtime/value/value.h"

namespace mlrt::internal {

// What is known of a value before the program runs. As text:
//
//   i64   f32[2,?]   f32[*]   list<f32[16]>   list<f32[!]>   optional<f32[4]>
//   none   future<f32[4]>   promise<bool>   future<none>
//
// Everything but the shape is exact.
struct Type {
  enum class Kind : uint8_t { kNone, kTensor, kList };
  enum class Channel : uint8_t { kDirect, kFuture, kPromise };

  static Type None() { return {}; }
  static Type Scalar(DType dtype) { return TensorOf(dtype, Shape()); }
  static Type TensorOf(DType dtype, const Shape& shape = Shape::Unranked()) {
    return {.kind = Kind::kTensor, .dtype = dtype, .shape = shape};
  }
  static Type ListOf(DType dtype, const Shape& shape = Shape::Unranked()) {
    return {.kind = Kind::kList, .dtype = dtype, .shape = shape};
  }
  static Type EmptyList(DType dtype) {
    return {.kind = Kind::kList, .dtype = dtype, .is_vacant = true};
  }
  // The type of a tensor, or the widest type of a list.
  static Type Of(const Value& value);

  Type Via(Channel new_channel) const {
    Type type = *this;
    type.channel = new_channel;
    return type;
  }
  Type AsFuture() const { return Via(Channel::kFuture); }
  Type AsPromise() const { return Via(Channel::kPromise); }
  Type Payload() const { return Via(Channel::kDirect); }
  // The same type with nothing known of its shape.
  Type Widest() const;

  bool is_future() const { return channel == Channel::kFuture; }
  bool is_promise() const { return channel == Channel::kPromise; }
  bool is_direct() const { return channel == Channel::kDirect; }
  bool is_none() const { return is_direct() && kind == Kind::kNone; }
  bool is_tensor() const {
    return is_direct() && !is_optional && kind == Kind::kTensor;
  }
  bool is_list() const {
    return is_direct() && !is_optional && kind == Kind::kList;
  }
  bool is_scalar() const { return is_tensor() && shape.is_scalar(); }

  // Whether a value of type `other` may stand where this type is expected.
  bool Accepts(const Type& other) const;
  // The most exact type that accepts both, if they differ only in shape.
  static std::optional<Type> Join(const Type& a, const Type& b);

  friend bool operator==(const Type&, const Type&) = default;
  std::string ToString() const;
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Type& type) {
    sink.Append(type.ToString());
  }

  Kind kind = Kind::kNone;
  Channel channel = Channel::kDirect;
  bool is_optional = false;
  DType dtype = {};
  // A list or an optional that holds no tensor, and so fits any shape: "[!]".
  // `shape` is then left at its default.
  bool is_vacant = false;
  Shape shape;  // Of the tensor, or of every element of the list.
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_VALUE_TYPE_H_
