#include "runtime/op/native/graph.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

namespace mlrt::internal::native {
namespace {

constexpr double kNodeNanos = 0.25;
constexpr double kDivisionNanos = 3;

int64_t AlignFor(int64_t offset, int64_t bytes) {
  const auto alignment = static_cast<int64_t>(
      std::bit_ceil<uint64_t>(std::clamp<int64_t>(bytes, 8, kMostVectorBytes)));
  return (offset + alignment - 1) / alignment * alignment;
}

std::optional<uint64_t> Fold(Op op, uint64_t a, uint64_t b) {
  switch (op) {
    case Op::kAdd:
      return a + b;
    case Op::kSub:
      return a - b;
    case Op::kMul:
      return a * b;
    case Op::kAnd:
      return a & b;
    case Op::kOr:
      return a | b;
    case Op::kXor:
      return a ^ b;
    case Op::kShiftLeft:
      return a << b % 64;
    case Op::kShiftRight:
      return a >> b % 64;
    case Op::kShiftRightSigned:
      return static_cast<int64_t>(a) >> b % 64;
    default:
      return std::nullopt;
  }
}

bool Holds(Condition condition, int64_t a, int64_t b) {
  switch (condition) {
    case Condition::kEqual:
      return a == b;
    case Condition::kNotEqual:
      return a != b;
    case Condition::kLess:
      return a < b;
    case Condition::kLessEqual:
      return a <= b;
    case Condition::kBelow:
      return static_cast<uint64_t>(a) < static_cast<uint64_t>(b);
    default:
      return static_cast<uint64_t>(a) <= static_cast<uint64_t>(b);
  }
}

// For a test of integers.
void Negate(Node& test) {
  // In the order of Condition.
  constexpr Condition kOpposites[] = {
      Condition::kNotEqual, Condition::kEqual,      Condition::kLessEqual,
      Condition::kLess,     Condition::kBelowEqual, Condition::kBelow};
  test.condition = kOpposites[static_cast<int>(test.condition)];
  if (test.condition >= Condition::kLess) std::swap(test.in[0], test.in[1]);
}

Node VectorNode(Op op, VectorType type, Id a, Id b = kNoId, Id c = kNoId) {
  return {.op = op,
          .dtype = type.lane,
          .bytes = static_cast<uint8_t>(type.bytes),
          .in = {a, b, c, kNoId}};
}

Node IntegerNode(Op op, DType dtype, Id a, Id b = kNoId,
                 int64_t immediate = 0) {
  return {.op = op,
          .dtype = dtype,
          .in = {a, b, kNoId, kNoId},
          .immediate = immediate};
}

}  // namespace

Graph::Graph() : nodes_{{Op::kWorkspace}, {Op::kPool}} {}

Graph::Scope::~Scope() {
  for (Id id = first_; id < std::ssize(graph_.nodes_); ++id) {
    if (graph_[id].needs_code()) graph_.known_.erase(graph_[id]);
  }
}

Id Graph::Append(const Node& node) {
  const bool divides =
      node.op == Op::kDiv || node.op == Op::kSqrt || node.op == Op::kQuotient;
  if (node.needs_code()) nanos_ += divides ? kDivisionNanos : kNodeNanos;
  nodes_.push_back(node);
  return static_cast<Id>(nodes_.size()) - 1;
}

Id Graph::FindOrAppend(const Node& node) {
  const auto [entry, is_new] =
      known_.try_emplace(node, static_cast<Id>(nodes_.size()));
  return is_new ? Append(node) : entry->second;
}

Address Graph::Reserve(int64_t bytes) {
  const int64_t offset = AlignFor(workspace_bytes_, bytes);
  workspace_bytes_ = offset + bytes;
  return {kWorkspace, offset};
}

Address Graph::Intern(const void* data, size_t bytes) {
  const std::string_view contents(static_cast<const char*>(data), bytes);
  const auto [entry, is_new] = interned_.try_emplace(
      contents, AlignFor(std::ssize(pool_), std::ssize(contents)));
  if (is_new) {
    pool_.resize(entry->second);
    pool_ += contents;
  }
  return {kPool, entry->second};
}

Id Graph::Load(DType dtype, Address from) {
  return FindOrAppend(
      IntegerNode(Op::kLoad, dtype, from.base, kNoId, from.offset));
}

Id Graph::Reload(Address from) {
  return Append(
      IntegerNode(Op::kLoad, DType::kI64, from.base, kNoId, from.offset));
}

Id Graph::Load(VectorType type, Address from) {
  return VectorWith(Op::kLoad, type, from.base, from.offset);
}

Id Graph::Broadcast(VectorType type, Address from) {
  return VectorWith(Op::kBroadcast, type, from.base, from.offset);
}

void Graph::Store(DType dtype, Address to, Id integer) {
  Append(IntegerNode(Op::kStore, dtype, to.base, integer, to.offset));
}

void Graph::Store(VectorType type, Address to, Id vector) {
  Node store = VectorNode(Op::kStore, type, to.base, vector);
  store.immediate = to.offset;
  Append(store);
}

bool Graph::MayPutOff(Id load, Id until) const {
  const auto next = std::ranges::upper_bound(overwrites_, load);
  return next == overwrites_.end() || until < *next;
}

Id Graph::Constant(int64_t value) {
  return FindOrAppend({.op = Op::kConstant, .immediate = value});
}

std::optional<int64_t> Graph::ConstantOf(Id id) const {
  if (nodes_[id].op != Op::kConstant) return std::nullopt;
  return nodes_[id].immediate;
}

std::pair<Id, int64_t> Graph::SplitSum(Id id) const {
  const Node& node = nodes_[id];
  if (node.op == Op::kAdd) {
    if (const auto addend = ConstantOf(node.in[1]))
      return {node.in[0], *addend};
  }
  return {id, 0};
}

std::optional<int64_t> Graph::Difference(Id a, Id b) const {
  const auto [a_base, a_addend] = SplitSum(a);
  const auto [b_base, b_addend] = SplitSum(b);
  if (a_base != b_base) return std::nullopt;
  return Fold(Op::kSub, a_addend, b_addend);
}

Id Graph::Integer(Op op, Id a, Id b) {
  const bool commutes = op == Op::kAdd || (op >= Op::kMul && op <= Op::kXor);
  if (commutes && ConstantOf(a)) std::swap(a, b);
  if (const std::optional<int64_t> right = ConstantOf(b)) {
    const uint64_t bits = *right;
    if (const std::optional<int64_t> left = ConstantOf(a)) {
      if (const auto folded = Fold(op, *left, bits))
        return Constant(static_cast<int64_t>(*folded));
    }
    if (op == Op::kSub) return Add(a, static_cast<int64_t>(-bits));
    if (bits == 0) return op == Op::kMul || op == Op::kAnd ? b : a;
    if (op == Op::kMul && std::has_single_bit(bits))
      return Integer(Op::kShiftLeft, a, Constant(std::countr_zero(bits)));
    if (const auto [base, addend] = SplitSum(a); op == Op::kAdd && base != a)
      return Add(base, static_cast<int64_t>(addend + bits));
  }
  return FindOrAppend(IntegerNode(op, DType::kI64, a, b));
}

Id Graph::Wrap(DType dtype, Id a) {
  const int spare_bits = 64 - InfoOf(dtype).bits;
  if (spare_bits == 0 || dtype == DType::kBool) return a;
  if (!ConstantOf(a)) return FindOrAppend(IntegerNode(Op::kWrap, dtype, a));
  const bool is_signed = InfoOf(dtype).kind == DTypeClass::kSigned;
  const Id count = Constant(spare_bits);
  return Integer(is_signed ? Op::kShiftRightSigned : Op::kShiftRight,
                 Integer(Op::kShiftLeft, a, count), count);
}

Id Graph::Compare(Condition condition, Id a, Id b) {
  const std::optional<int64_t> left = ConstantOf(a);
  const std::optional<int64_t> right = ConstantOf(b);
  if (left && right) return Constant(Holds(condition, *left, *right));
  Node node = IntegerNode(Op::kCompare, DType::kI64, a, b);
  node.condition = condition;
  return FindOrAppend(node);
}

Node Graph::Testing(Op op, Id truth) {
  Node node = nodes_[truth];
  if (node.op != Op::kCompare) {
    node = IntegerNode(op, DType::kI64, truth, Constant(0));
    node.condition = Condition::kNotEqual;
  }
  node.op = op;
  return node;
}

Id Graph::Select(Id condition, Id a, Id b) {
  if (const auto known = ConstantOf(condition)) return *known != 0 ? a : b;
  Node node = Testing(Op::kSelect, condition);
  node.in[2] = a;
  node.in[3] = b;
  return FindOrAppend(node);
}

Id Graph::FloorDivide(Id a, int64_t divisor) {
  if (const auto bits = static_cast<uint64_t>(divisor);
      std::has_single_bit(bits))
    return Integer(Op::kShiftRightSigned, a, Constant(std::countr_zero(bits)));
  if (const auto known = ConstantOf(a))
    return Constant(*known / divisor - (*known % divisor < 0 ? 1 : 0));
  return FindOrAppend(
      IntegerNode(Op::kFloorDivide, DType::kI64, a, kNoId, divisor));
}

Graph::Division Graph::Divide(DType dtype, Id a, Id b, bool rounds_down) {
  const auto with_remainder = [&](Id quotient) -> Division {
    return {quotient, Integer(Op::kSub, a, Integer(Op::kMul, quotient, b))};
  };
  const Id zero = Constant(0);
  if (dtype == DType::kU64) {
    Guard(Compare(Condition::kNotEqual, b, zero));
    return with_remainder(
        FindOrAppend(IntegerNode(Op::kQuotient, dtype, a, b)));
  }
  const auto sign_of = [&](Id x) {
    return Integer(Op::kShiftRightSigned, x, Constant(63));
  };
  if (const int64_t divisor = ConstantOf(b).value_or(0); divisor > 0) {
    const Id bias = rounds_down
                        ? zero
                        : Integer(Op::kAnd, sign_of(a), Constant(divisor - 1));
    const Id quotient = FloorDivide(Integer(Op::kAdd, a, bias), divisor);
    const uint64_t next = static_cast<uint64_t>(divisor) + 1;
    if (!std::has_single_bit(next)) return with_remainder(quotient);
    // A shift and a sum side by side take less time than a product.
    return {quotient, Integer(Op::kSub, Integer(Op::kAdd, a, quotient),
                              Integer(Op::kMul, quotient,
                                      Constant(static_cast<int64_t>(next))))};
  }
  Guard(Compare(Condition::kBelow, Constant(1), Add(b, 1)));
  const Division exact = with_remainder(
      FindOrAppend(IntegerNode(Op::kQuotient, DType::kI64, a, b)));
  if (!rounds_down) return exact;
  // All ones if the quotient was rounded up on its way toward zero.
  const Id was_rounded_up = Select(
      exact.remainder, sign_of(Integer(Op::kXor, exact.remainder, b)), zero);
  return {
      Integer(Op::kAdd, exact.quotient, was_rounded_up),
      Integer(Op::kAdd, exact.remainder, Integer(Op::kAnd, b, was_rounded_up))};
}

int Graph::LanesWith(Id constant, VectorType type, uint64_t bits) const {
  const Node& node = nodes_[constant];
  if (node.op != Op::kVectorConstant || node.bytes < type.bytes) return -1;
  const size_t size = SizeOf(type.lane);
  int count = 0;
  for (size_t at = 0; at < type.bytes; at += size)
    count += std::memcmp(&pool_[node.immediate + at], &bits, size) == 0 ? 1 : 0;
  return count;
}

Id Graph::Vector(Op op, VectorType type, Id a, Id b, Id c) {
  // Sums end by adding 0, which only turns -0 into 0. Adding any constant but
  // -0 does that too.
  if (op == Op::kAdd && IsFloat(type.lane)) {
    if (nodes_[a].op == Op::kVectorConstant) std::swap(a, b);
    const Node& sum = nodes_[a];
    const int size = static_cast<int>(SizeOf(type.lane));
    if (sum.op == Op::kAdd && sum.dtype == type.lane &&
        LanesWith(sum.in[1], type, 0) == type.bytes / size &&
        LanesWith(b, type, uint64_t{1} << (8 * size - 1)) == 0)
      a = sum.in[0];
  }
  return FindOrAppend(VectorNode(op, type, a, b, c));
}

Id Graph::VectorWith(Op op, VectorType type, Id a, int64_t immediate) {
  Node node = VectorNode(op, type, a);
  node.immediate = immediate;
  return FindOrAppend(node);
}

Id Graph::VectorConstant(VectorType type, const void* data) {
  return VectorWith(Op::kVectorConstant, type, kNoId,
                    Intern(data, type.bytes).offset);
}

Id Graph::SplatBits(VectorType type, uint64_t bits) {
  if (SizeOf(type.lane) == 4) bits = (bits & 0xffffffff) * 0x100000001;
  std::array<uint64_t, kMostVectorBytes / 8> lanes;
  lanes.fill(bits);
  return VectorConstant(type, lanes.data());
}

Id Graph::Splat(VectorType type, double value) {
  return SplatBits(type,
                   type.lane == DType::kF64
                       ? std::bit_cast<uint64_t>(value)
                       : std::bit_cast<uint32_t>(static_cast<float>(value)));
}

Id Graph::Compare(Condition condition, VectorType type, Id a, Id b) {
  Node node = VectorNode(Op::kCompare, type, a, b);
  node.condition = condition;
  return FindOrAppend(node);
}

Node Graph::Testing(Op op, VectorType type, Id mask) const {
  const Node& source = nodes_[mask];
  const bool is_direct = source.op == Op::kCompare && source.dtype == type.lane;
  Node node = is_direct ? VectorNode(op, type, source.in[0], source.in[1])
                        : VectorNode(op, type, mask);
  node.condition = is_direct ? source.condition : Condition::kSignSet;
  return node;
}

Id Graph::Select(VectorType type, Id mask, Id a, Id b) {
  Node node = Testing(Op::kSelect, type, mask);
  node.in[2] = a;
  node.in[3] = b;
  return FindOrAppend(node);
}

Id Graph::MaskBits(VectorType type, Id mask) {
  return FindOrAppend(Testing(Op::kMaskBits, type, mask));
}

Id Graph::Shuffle(VectorType type, Id a, Id b, const Pattern& pattern) {
  bool is_identity = true;
  for (int i = 0; i < std::ssize(pattern); ++i)
    is_identity &= pattern[i] == kAnyWord || pattern[i] == i;
  if (is_identity) return a;
  const auto [entry, is_new] =
      known_patterns_.try_emplace(pattern, patterns_.size());
  if (is_new) patterns_.push_back(pattern);
  Node node = VectorNode(Op::kShuffle, type, a, b);
  node.immediate = entry->second;
  return FindOrAppend(node);
}

Id Graph::Variable(Id initial, int vector_bytes) {
  return Append(
      VectorNode(Op::kVariable, {DType::kI64, vector_bytes}, initial));
}

Id Graph::Counter(Id initial) {
  return Append(IntegerNode(Op::kVariable, DType::kU64, initial));
}

bool Graph::IsCounter(Id id) const {
  return nodes_[id].op == Op::kVariable && nodes_[id].dtype == DType::kU64;
}

bool Graph::FollowsCounter(Id id) const {
  while (nodes_[id].op == Op::kWrap || SplitSum(id).first != id)
    id = nodes_[id].in[0];
  return IsCounter(id);
}

Id Graph::Assign(const std::vector<Id>& variables, std::vector<Id> values,
                 Id condition) {
  const auto set_aside = [&](Id id) {
    return nodes_[id].op == Op::kVariable ? Variable(id, nodes_[id].bytes) : id;
  };
  if (condition != kNoId) {
    // A branch repeats the comparison, so it is the inputs that must last.
    const Node test = nodes_[condition];
    condition = test.op != Op::kCompare
                    ? set_aside(condition)
                    : Compare(test.condition, set_aside(test.in[0]),
                              set_aside(test.in[1]));
  }
  for (Id& value : values) value = set_aside(value);
  for (size_t i = 0; i < variables.size(); ++i) {
    Append(VectorNode(Op::kAssign, {DType::kI64, nodes_[variables[i]].bytes},
                      variables[i], values[i]));
  }
  return condition;
}

void Graph::Bind(Label label) {
  Append({.op = Op::kLabel, .immediate = static_cast<int64_t>(label)});
}

void Graph::Jump(Label label) {
  Append({.op = Op::kJump, .immediate = static_cast<int64_t>(label)});
}

void Graph::Branch(Id condition, bool if_true, Label label) {
  if (const auto known = ConstantOf(condition)) {
    if ((*known != 0) == if_true) Jump(label);
    return;
  }
  Node node = Testing(Op::kBranch, condition);
  if (!if_true) Negate(node);
  node.immediate = static_cast<int64_t>(label);
  // A guard that has been passed need not be repeated.
  label == Label::kGiveUp ? FindOrAppend(node) : Append(node);
}

}  // namespace mlrt::internal::native
