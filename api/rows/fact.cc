#include "api/rows/fact.h"

#include <algorithm>
#include <cstdint>
#include <optional>

namespace mlrt::internal::rows {
namespace {

std::optional<Numbers> JoinEach(const std::optional<Numbers>& a,
                                const std::optional<Numbers>& b) {
  if (!a || !b || a->size() != b->size()) return std::nullopt;
  Numbers joined(a->size());
  std::ranges::transform(*a, *b, joined.begin(), Number::Join);
  return joined;
}

}  // namespace

bool HasFewIntegers(DType dtype, const Shape& shape) {
  // A u64 may not fit a Number. The pads of a tensor have two for each axis.
  return (dtype == DType::kBool ||
          (IsInteger(dtype) && dtype != DType::kU64)) &&
         shape.is_static() && shape.num_elements() <= int64_t{2} * kMaxRank;
}

Fact Fact::OfShape(const Shape& shape) {
  Fact fact;
  if (shape.has_rank()) fact.dims.emplace();
  for (const int64_t dim : shape)
    fact.dims->push_back(dim < 0 ? Number::Length() : Number::Known(dim));
  return fact;
}

Fact Fact::OfConstant(const Value& tensor) {
  Fact fact = OfShape(tensor.shape());
  if (!HasFewIntegers(tensor.dtype(), tensor.shape())) return fact;
  fact.elements.emplace();
  for (int64_t i = 0; i < tensor.num_elements(); ++i)
    fact.elements->push_back(Number::Known(tensor.IntAt(i)));
  return fact;
}

Fact Fact::OfScalar(const Number& number) {
  return {.dims = Numbers(), .elements = Numbers{number}};
}

Fact Fact::Join(const Fact& a, const Fact& b, const Instruction& at) {
  if (a.is_mixed() || b.is_mixed()) {
    Fact mixed = a.is_mixed() ? a : b;
    if (a.extreme != b.extreme) mixed.extreme = Extreme::kNone;
    return mixed;
  }
  Fact joined = a.is_vacant ? b : a;
  joined.length = Number::Join(a.length, b.length);
  if (a.is_vacant || b.is_vacant) return joined;
  joined.dims = JoinEach(a.dims, b.dims);
  joined.elements = JoinEach(a.elements, b.elements);
  if (a.index != b.index) joined.index.reset();
  if (a.row_axis() != b.row_axis() ||
      ((a.numbers_rows() || b.numbers_rows()) && !joined.index) ||
      (a.has_rows() && (!joined.dims || !a.repeats.Is(b.repeats))) ||
      ((a.counts_rows() || b.counts_rows()) && !joined.elements))
    return Mixed(at, "does not always have its rows in one place");
  return joined;
}

int Fact::row_axis() const {
  for (int axis = 0; axis < rank(); ++axis) {
    if (!(*dims)[axis].is_shared()) return axis;
  }
  return -1;
}

bool Fact::counts_rows() const {
  return elements && !std::ranges::all_of(*elements, &Number::is_shared);
}

Shape Fact::shape() const {
  Shape shape = Shape::OfRank(rank());
  for (int axis = 0; axis < rank(); ++axis)
    shape[axis] = std::max((*dims)[axis].known().value_or(-1), kUnknownDim);
  return shape.is_within_limit() ? shape : Shape::OfRank(rank());
}

Value Fact::ToValue(DType dtype) const {
  const auto is_known = [](const Number& n) { return n.known().has_value(); };
  if (!elements || shape().num_elements() != std::ssize(*elements) ||
      !std::ranges::all_of(*elements, is_known))
    return {};
  std::vector<char> bytes;
  for (const Number& element : *elements) {
    const int64_t value = *element.known();  // Little-endian.
    const char* low = reinterpret_cast<const char*>(&value);
    bytes.insert(bytes.end(), low, low + SizeOf(dtype));
  }
  return Value::CopyOf(dtype, shape(), bytes.data(), nullptr).value_or(Value());
}

void Fact::Name(DType dtype, int& num_symbols) {
  if (!dims) return;
  for (Number& dim : *dims) dim.Name(num_symbols);
  repeats.Name(num_symbols);
  if (!elements && HasFewIntegers(dtype, shape()))
    elements.emplace(shape().num_elements(), Number::Shared());
  if (!elements) return;
  for (Number& element : *elements) element.Name(num_symbols);
}

}  // namespace mlrt::internal::rows
