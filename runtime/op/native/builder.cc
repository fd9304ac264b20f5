#include "runtime/op/native/builder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "absl/container/inlined_vector.h"

namespace mlrt::internal::native {
namespace {

using Kind = Element::Kind;

// Making a routine of this size takes about a millisecond, and its code about
// fills a first-level cache.
constexpr size_t kMostNodes = 4000;
constexpr int64_t kMostElementsHandled = 250'000;

// A vector, and the words of a result that come from it.
struct Source {
  explicit Source(Id vector) : vector(vector) { words.fill(kAnyWord); }

  Id vector;
  Pattern words;
};

// The least stretch of memory that holds the next of the elements that are
// still `wanted`, and as many others as a vector of up to `most` bytes can. It
// ends within an element, so all of it can be read.
std::pair<Address, int> NextWindow(absl::Span<const Element> elements,
                                   uint32_t wanted, int size, int most) {
  const Id base = elements[std::countr_zero(wanted)].node;
  const auto each_offset = [&](auto visit) {
    for (size_t i = 0; i < elements.size(); ++i) {
      if ((wanted >> i & 1) != 0 && elements[i].node == base)
        visit(elements[i].value);
    }
  };
  int64_t first = INT64_MAX;
  each_offset([&](int64_t offset) { first = std::min(first, offset); });
  int64_t last = first;
  each_offset([&](int64_t offset) {
    if (offset + size <= first + most) last = std::max(last, offset);
  });
  return {{base, first},
          static_cast<int>(std::bit_floor<uint64_t>(last + size - first))};
}

}  // namespace

Element Element::Float(DType dtype, double value) {
  return Constant(dtype == DType::kF64
                      ? std::bit_cast<int64_t>(value)
                      : std::bit_cast<uint32_t>(static_cast<float>(value)));
}

bool Tensor::is_readable() const {
  if (!shape.is_static() || shape.num_elements() > kMostReadElements)
    return false;
  // A packed weight may have given up its elements.
  return constant == nullptr || constant->data() != nullptr ||
         shape.num_elements() == 0;
}

VectorType Builder::TypeFor(DType lane, int64_t count) {
  return {lane,
          std::max(16, static_cast<int>(std::bit_ceil(count * SizeOf(lane))))};
}

bool Builder::is_full() const {
  return nodes().size() > kMostNodes ||
         elements_handled_ > kMostElementsHandled;
}

Elements Builder::ElementsOf(const Tensor& tensor) {
  const int64_t count = tensor.shape.num_elements();
  elements_handled_ += count;
  if (tensor.address.base != kNoId)
    return ElementsAt(tensor.address, tensor.dtype, count);
  if (tensor.constant == nullptr) return tensor.elements;
  Elements elements(count);
  const bool is_signed = InfoOf(tensor.dtype).kind == DTypeClass::kSigned;
  VisitBySize(tensor.dtype, [&]<typename T>(T bits) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(&bits, tensor.constant->data<T>() + i, sizeof(T));
      elements[i] = Element::Constant(
          is_signed ? int64_t{static_cast<std::make_signed_t<T>>(bits)}
                    : static_cast<int64_t>(bits));
    }
  });
  return elements;
}

Elements Builder::ElementsAt(Address address, DType dtype, int64_t count) {
  Elements elements(count, {.kind = Kind::kMemory, .node = address.base});
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  for (int64_t i = 0; i < count; ++i)
    elements[i].value = address.offset + i * size;
  return elements;
}

void Builder::AppendLanes(Elements& elements, Id vector, DType lane,
                          int64_t count) {
  const auto size = static_cast<int64_t>(SizeOf(lane));
  for (int64_t i = 0; i < count; ++i)
    elements.push_back({Kind::kLane, lane, vector, i * size});
}

Element Builder::OfInteger(Id integer) const {
  if (const auto known = ConstantOf(integer)) return Element::Constant(*known);
  return {.kind = Kind::kInteger, .node = integer};
}

Id Builder::IntegerOf(const Element& element, DType dtype) {
  if (element.kind == Kind::kInteger) return element.node;
  if (element.kind == Kind::kMemory)
    return Load(dtype, {element.node, element.value});
  if (element.kind != Kind::kLane) return Constant(element.value);
  const int bytes = std::max<int>((*this)[element.node].bytes, 16);
  const Id bits = MaskBits({element.lane, bytes}, element.node);
  const auto lane = element.value / static_cast<int64_t>(SizeOf(element.lane));
  return Integer(Op::kAnd, Integer(Op::kShiftRight, bits, Constant(lane)),
                 Constant(1));
}

Id Builder::Pack(absl::Span<const Element> elements, DType lane, bool is_mask) {
  elements_handled_ += std::ssize(elements);
  const auto size = static_cast<int64_t>(SizeOf(lane));
  const VectorType type = TypeFor(lane, std::ssize(elements));
  const Element& first = elements[0];
  bool is_in_order = true;
  bool is_uniform = true;
  for (int64_t i = 1; i < std::ssize(elements); ++i) {
    const Element& next = elements[i];
    const bool is_alike = next.kind == first.kind && next.node == first.node &&
                          next.lane == first.lane;
    is_in_order &= is_alike && first.kind != Kind::kConstant &&
                   next.value == first.value + i * size;
    is_uniform &= is_alike && next.value == first.value;
  }
  if (first.kind == Kind::kLane && is_in_order && first.value == 0 &&
      first.lane == lane)
    return first.node;
  if (first.kind == Kind::kMemory && !is_mask) {
    if (is_uniform) return Broadcast(type, {first.node, first.value});
    if (is_in_order && std::ssize(elements) * size == type.bytes)
      return Load(type, {first.node, first.value});
  }
  return Gather(elements, type, is_mask);
}

Id Builder::Gather(absl::Span<const Element> elements, VectorType type,
                   bool is_mask) {
  const int size = static_cast<int>(SizeOf(type.lane));
  const int count = static_cast<int>(elements.size());
  absl::InlinedVector<Source, 4> sources;
  // Element `i` is at that offset in `vector`, and has `its_size` there.
  const auto take = [&](int i, Id vector, int64_t offset, int64_t its_size) {
    auto source = std::ranges::find(sources, vector, &Source::vector);
    if (source == sources.end()) source = &sources.emplace_back(vector);
    for (int byte = 0; byte < size; byte += 4) {
      source->words[(i * size + byte) / 4] =
          static_cast<int8_t>((offset + byte % its_size) / 4);
    }
  };

  uint32_t constants = 0;
  uint32_t in_memory = 0;
  for (int i = 0; i < count; ++i) {
    const Element& element = elements[i];
    if (element.kind == Kind::kLane) {
      take(i, element.node, element.value,
           static_cast<int64_t>(SizeOf(element.lane)));
    } else if (element.kind == Kind::kConstant) {
      constants |= 1U << i;
    } else if (is_mask) {
      const Id ones =
          Integer(Op::kSub, Constant(0), IntegerOf(element, DType::kBool));
      take(i, Vector(Op::kFromBits, {type.lane, 16}, ones), 0, size);
    } else {
      in_memory |= 1U << i;
    }
  }
  if (constants != 0) {
    // Spare lanes repeat an element, as zeros could lead to slow subnormals.
    std::array<std::byte, kMostVectorBytes> bytes;
    int64_t bits = 0;
    for (int i = 0; i * size < type.bytes; ++i) {
      if ((constants >> i & 1) != 0)
        bits = is_mask ? -int64_t{elements[i].value != 0} : elements[i].value;
      std::memcpy(bytes.data() + ptrdiff_t{i} * size, &bits, size);
    }
    const Id vector = VectorConstant(type, bytes.data());
    if (std::popcount(constants) == count) return vector;
    for (int i = 0; i < count; ++i) {
      if ((constants >> i & 1) != 0) take(i, vector, int64_t{i} * size, size);
    }
  }
  while (in_memory != 0) {
    const auto [from, bytes] =
        NextWindow(elements, in_memory, size, vector_bytes_);
    const bool is_single = bytes == size;
    const Id vector =
        is_single ? Broadcast(type, from) : Load({type.lane, bytes}, from);
    for (int i = 0; i < count; ++i) {
      const int64_t offset = elements[i].value - from.offset;
      if ((in_memory >> i & 1) == 0 || elements[i].node != from.base ||
          offset >= bytes)
        continue;
      take(i, vector, is_single ? int64_t{i} * size : offset, size);
      in_memory &= ~(1U << i);
    }
  }

  if (sources.size() == 1)
    return Shuffle(type, sources[0].vector, kNoId, sources[0].words);
  // Merges them in a balanced tree.
  for (size_t next = 0; next + 1 < sources.size(); next += 2) {
    const Source a = sources[next];
    const Source b = sources[next + 1];
    Pattern words = a.words;
    Source merged(kNoId);
    for (int i = 0; i < std::ssize(words); ++i) {
      if (b.words[i] != kAnyWord)
        words[i] = static_cast<int8_t>(b.words[i] + kSecondSource);
      if (words[i] != kAnyWord) merged.words[i] = static_cast<int8_t>(i);
    }
    merged.vector = Shuffle(type, a.vector, b.vector, words);
    sources.push_back(merged);
  }
  return sources.back().vector;
}

Elements Builder::Map(DType lane, std::initializer_list<Operand> operands,
                      absl::FunctionRef<Id(VectorType, const Id*)> function) {
  const size_t size = operands.begin()->elements.size();
  Elements result;
  result.reserve(size);
  for (size_t first = 0; first < size; first += PackedLanes(lane)) {
    const auto count = std::min<int64_t>(PackedLanes(lane), size - first);
    // The routine will be refused, so only the number of elements matters.
    if (is_full()) return Elements(size, Element::Constant(0));
    Id vectors[3];
    Id* next = vectors;
    for (const Operand& operand : operands) {
      *next++ = Pack(absl::MakeSpan(operand.elements).subspan(first, count),
                     lane, operand.is_mask);
    }
    AppendLanes(result, function(TypeFor(lane, count), vectors), lane, count);
  }
  return result;
}

Elements Builder::Map(Op op, DType lane, const Elements& a, const Elements& b) {
  return Map(lane, {{a}, {b}}, [&](VectorType type, const Id* in) {
    return Vector(op, type, in[0], in[1]);
  });
}

void Builder::StoreElements(const Elements& elements, DType dtype, Address to) {
  const auto size = static_cast<int64_t>(SizeOf(dtype));
  // In whole pieces, as a masked store is slow on some processors.
  for (absl::Span<const Element> rest = elements;
       !rest.empty() && !is_full();) {
    int64_t count = 1;
    if (IsFloat(dtype)) {
      count =
          std::min<int64_t>(std::bit_floor(rest.size()), PackedLanes(dtype));
      Store({dtype, static_cast<int>(count * size)}, to,
            Pack(rest.first(count), dtype));
    } else {
      Store(dtype, to, IntegerOf(rest[0], dtype));
    }
    rest.remove_prefix(count);
    to.offset += count * size;
  }
}

Address Builder::Spill(const Elements& elements, DType dtype) {
  const Address address =
      Reserve(static_cast<int64_t>(elements.size() * SizeOf(dtype)));
  StoreElements(elements, dtype, address);
  return address;
}

Address Builder::AddressOf(const Tensor& tensor) {
  if (tensor.address.base != kNoId) return tensor.address;
  if (tensor.constant == nullptr) return Spill(tensor.elements, tensor.dtype);
  return {Constant(reinterpret_cast<intptr_t>(tensor.constant->data()))};
}

Elements Builder::Fetch(Elements elements, DType dtype) {
  if (std::ranges::count(elements, Kind::kMemory, &Element::kind) == 0)
    return elements;
  if (IsFloat(dtype))
    return Map(dtype, {{elements}},
               [](VectorType, const Id* in) { return in[0]; });
  for (Element& element : elements)
    element = OfInteger(IntegerOf(element, dtype));
  return elements;
}

void Builder::GuardAgainstNan(const Elements& elements, DType dtype) {
  if (!IsFloat(dtype)) return;
  const size_t lanes = PackedLanes(dtype);
  for (absl::Span<const Element> rest = elements;
       !rest.empty() && !is_full();) {
    const auto count = static_cast<int64_t>(std::min(rest.size(), lanes));
    const VectorType type = TypeFor(dtype, count);
    const auto next = [&] {
      const Id vector = Pack(rest.first(count), dtype);
      rest.remove_prefix(count);
      return vector;
    };
    const Id a = next();
    const Id b = rest.size() >= lanes ? next() : a;
    Id nans = MaskBits(type, Compare(Condition::kUnordered, type, a, b));
    if (count * SizeOf(dtype) < type.bytes)
      nans = Integer(Op::kAnd, nans, Constant((int64_t{1} << count) - 1));
    Guard(Compare(Condition::kEqual, nans, Constant(0)));
  }
}

}  // namespace mlrt::internal::native
