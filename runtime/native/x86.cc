// The back end for x86-64 with AVX2 or AVX-512, by the System V ABI.
//
// rbx points to the workspace and rbp to the pool. rax, rcx, rdx, k1 and the
// first three vector registers hold nothing from one node to the next.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

#include "hwy/per_target.h"
#include "runtime/base/status.h"
#include "runtime/native/back_end.h"
#include "runtime/native/registers.h"

#define XBYAK_NO_EXCEPTION
#define XBYAK_NO_OP_NAMES
#include "xbyak/xbyak.h"

namespace mlrt::internal::native {
namespace {

using Kind = Home::Kind;
using Xbyak::Operand;
using Xbyak::Reg64;
using Xbyak::Xmm;
using Xbyak::Ymm;

constexpr uint32_t kIntegerRegisters = 0xffc0;  // rsi, rdi and r8 to r15.
constexpr int kFirstPreservedRegister = 12;
constexpr int kNumScratchVectors = 3;
constexpr size_t kMostBytesOfANode = 96;
constexpr size_t kMostBytesToSaveRegisters = 768;

Xmm VectorRegister(int index, int bytes) {
  return {bytes == 64   ? Operand::ZMM
          : bytes == 32 ? Operand::YMM
                        : Operand::XMM,
          index};
}

// For the instructions that take no 16-byte register.
Ymm Wide(const Xmm& vector) {
  return Ymm(vector.getIdx(), vector.getKind(), vector.getBit());
}

int WidthOf(const Node& node) { return std::max<int>(node.bytes, 16); }

bool FitsImmediate(int64_t value) {
  return value == static_cast<int32_t>(value);
}

// A register or memory.
class Place {
 public:
  // NOLINTBEGIN(google-explicit-constructor): it stands for either.
  Place(const Xbyak::Reg& reg) : register_(reg) {}
  Place(const Xbyak::Address& address) : address_(address) {}
  operator const Operand&() const {
    if (address_) return *address_;
    return register_;
  }
  // NOLINTEND(google-explicit-constructor)

 private:
  Xbyak::Reg register_;
  std::optional<Xbyak::Address> address_;
};

// The immediate of a shuffle that does the same in every group of `group` units
// of `unit` words each, if there is one. Within a group, the units from `split`
// on come from the second source.
std::optional<uint8_t> ShuffleImmediate(const Pattern& words, int unit,
                                        int group, int split) {
  std::array<int, 4> picks = {-1, -1, -1, -1};
  const int span = unit * group;
  for (int i = 0; i < std::ssize(words); ++i) {
    if (words[i] == kAnyWord) continue;
    const int place = i % span / unit;
    const int word = words[i] - (place >= split ? kSecondSource : 0);
    const int pick = word % span / unit;
    if (word < 0 || word / span != i / span || word % unit != i % unit ||
        (picks[place] >= 0 && picks[place] != pick))
      return std::nullopt;
    picks[place] = pick;
  }
  int immediate = 0;
  for (int i = 0; i < group; ++i) immediate |= std::max(picks[i], 0) << 2 * i;
  return immediate;
}

template <typename Expected>
bool Matches(const Pattern& words, Expected expected) {
  for (int i = 0; i < std::ssize(words); ++i) {
    if (words[i] != kAnyWord && words[i] != expected(i)) return false;
  }
  return true;
}

// The bytes of a vector that holds all the words that a shuffle reads.
int Reach(const Pattern& words, int at_least) {
  for (const int8_t word : words) {
    while (word % kSecondSource * 4 >= at_least) at_least *= 2;
  }
  return at_least;
}

class Emitter : private Xbyak::CodeGenerator {
 public:
  Emitter(Graph& graph, int vector_bytes, std::vector<uint8_t>& buffer)
      : CodeGenerator(buffer.size(), buffer.data()),
        graph_(graph),
        has_avx512_(vector_bytes == 64),
        homes_(AssignHomes(graph, kIntegerRegisters,
                           (has_avx512_ ? ~0U : 0xffff) >>
                               kNumScratchVectors << kNumScratchVectors)),
        labels_(graph.num_labels()) {}

  // Returns the size of the code.
  size_t Emit() {
    setDefaultJmpNEAR(true);
    const std::vector<Reg64> preserved = PreservedRegisters();
    endbr64();
    for (const Reg64& reg : preserved) push(reg);
    mov(rbx, rdi);
    mov(rbp, rsi);
    for (Id id = 0; id < std::ssize(homes_); ++id) {
      const Kind kind = homes_[id].kind;
      const Node& node = graph_[id];
      if (kind == Kind::kUnused || kind == Kind::kFolded || !node.needs_code())
        continue;
      if (node.has_effect()) {
        EmitEffect(id, node);
      } else if (node.is_vector()) {
        const Xmm result = ResultVector(id, WidthOf(node));
        EmitVector(result, node);
        Keep(id, result);
      } else {
        Keep(id, EmitInteger(id, node));
      }
    }
    Xbyak::Label leave;
    mov(eax, 1);
    L(leave);
    vzeroupper();
    for (auto reg = preserved.rbegin(); reg != preserved.rend(); ++reg)
      pop(*reg);
    ret();
    L(labels_[static_cast<int>(native::Label::kGiveUp)]);
    xor_(eax, eax);
    jmp(leave);
    for (NegativeDividend& path : negative_dividends_) {
      L(path.entry);
      not_(rax);
      DivideByMultiplying(path.divisor);
      not_(rdx);
      jmp(path.exit);
    }
    return getSize();
  }

 private:
  struct NegativeDividend {
    uint64_t divisor = 0;
    Xbyak::Label entry;
    Xbyak::Label exit;
  };

  std::vector<Reg64> PreservedRegisters() const {
    int end = kFirstPreservedRegister;
    for (Id id = 0; id < std::ssize(homes_); ++id) {
      if (homes_[id].kind == Kind::kRegister && !graph_[id].is_vector())
        end = std::max(end, homes_[id].index + 1);
    }
    std::vector<Reg64> registers = {rbx, rbp};
    for (int i = kFirstPreservedRegister; i < end; ++i)
      registers.emplace_back(i);
    // An odd number aligns the stack for calls.
    if (registers.size() % 2 == 0) registers.push_back(rcx);
    return registers;
  }

  // ---- Operands. ----

  bool IsIn(Id id, const Xbyak::Reg& reg) const {
    return homes_[id].kind == Kind::kRegister &&
           homes_[id].index == reg.getIdx();
  }

  Xbyak::RegExp InPool(const void* data, size_t bytes) {
    return rbp + static_cast<size_t>(graph_.Intern(data, bytes).offset);
  }
  Xbyak::RegExp SlotOf(Id id) const {
    return rbx + static_cast<size_t>(homes_[id].index);
  }

  std::optional<uint32_t> Immediate(Id id) const {
    const std::optional<int64_t> value = graph_.ConstantOf(id);
    if (!value || !FitsImmediate(*value)) return std::nullopt;
    return static_cast<uint32_t>(*value);
  }

  // Wide constants stay out of the code, where a model could hide instructions
  // in them.
  Place Integer(Id id) {
    if (id == Graph::kWorkspace) return rbx;
    if (id == Graph::kPool) return rbp;
    if (const std::optional<int64_t> value = graph_.ConstantOf(id))
      return qword[InPool(&*value, sizeof(*value))];
    if (homes_[id].kind == Kind::kSlot) return qword[SlotOf(id)];
    return Reg64(homes_[id].index);
  }

  void Move(const Reg64& to, Id id) {
    if (Immediate(id)) {
      mov(to, graph_[id].immediate);
    } else if (!IsIn(id, to)) {
      mov(to, Integer(id));
    }
  }

  Reg64 IntegerRegister(Id id, const Reg64& scratch) {
    const Place place = Integer(id);
    if (const Operand& operand = place; operand.isREG())
      return Reg64(operand.getIdx());
    Move(scratch, id);
    return scratch;
  }

  // It may use rdx.
  Xbyak::RegExp AddressOf(const Node& access) {
    return IntegerRegister(access.in[0], rdx) +
           static_cast<size_t>(access.immediate);
  }

  void LoadVector(int index, const Xbyak::RegExp& from, int bytes) {
    const Xmm to = VectorRegister(index, bytes);
    if (bytes == 4) return vmovss(to, ptr[from]);
    if (bytes == 8) return vmovsd(to, ptr[from]);
    vmovups(to, ptr[from]);
  }

  // For a vector that is in no register.
  Xbyak::RegExp MemoryOf(Id id) {
    const Node& node = graph_[id];
    if (node.op == Op::kVectorConstant)
      return rbp + static_cast<size_t>(node.immediate);
    return homes_[id].kind == Kind::kFolded ? AddressOf(node) : SlotOf(id);
  }

  // As wide as `scratch`, into which it may be loaded.
  Xmm Register(Id id, const Xmm& scratch) {
    const int bytes = scratch.getBit() / 8;
    if (homes_[id].kind == Kind::kRegister)
      return VectorRegister(homes_[id].index, bytes);
    LoadVector(scratch.getIdx(), MemoryOf(id),
               std::min<int>(graph_[id].bytes, bytes));
    return scratch;
  }

  // The same, but it may stay in memory. Nothing may be loaded between this and
  // its use.
  Place Vector(Id id, const Xmm& scratch) {
    if (homes_[id].kind == Kind::kRegister ||
        graph_[id].bytes < scratch.getBit() / 8)
      return Register(id, scratch);
    return ptr[MemoryOf(id)];
  }

  void Move(const Xmm& to, Id id) {
    const Xmm from = Register(id, to);
    if (from.getIdx() != to.getIdx()) vmovaps(to, from);
  }

  static Xmm Scratch(int index, const Xmm& like) {
    return VectorRegister(index, like.getBit() / 8);
  }

  // A result that is kept in memory is computed in the last scratch register.
  Xmm ResultVector(Id id, int bytes) const {
    return VectorRegister(
        homes_[id].kind == Kind::kRegister ? homes_[id].index : 2, bytes);
  }
  Reg64 ResultInteger(Id id) const {
    return homes_[id].kind == Kind::kRegister ? Reg64(homes_[id].index) : rax;
  }

  void Keep(Id id, const Xmm& result) {
    if (homes_[id].kind == Kind::kSlot) vmovaps(ptr[SlotOf(id)], result);
  }
  void Keep(Id id, const Reg64& result) {
    if (homes_[id].kind != Kind::kNone && !IsIn(id, result))
      mov(Integer(id), result);
  }

  // ---- Integers. ----

  // Returns the register that holds the result.
  Reg64 EmitInteger(Id id, const Node& node) {
    const auto [a, b, c, d] = node.in;
    const Reg64 result = ResultInteger(id);
    const bool is_f64 = node.dtype == DType::kF64;
    switch (node.op) {
      case Op::kVariable:
        Move(result, a);
        return result;
      case Op::kLoad:
        Extend(result, node.dtype,
               Xbyak::AddressFrame(InfoOf(node.dtype).bits)[AddressOf(node)]);
        return result;
      case Op::kWrap:
        Extend(result, node.dtype,
               IntegerRegister(a, rax).changeBit(InfoOf(node.dtype).bits));
        return result;
      case Op::kShiftLeft:
      case Op::kShiftRight:
      case Op::kShiftRightSigned:
        EmitShift(result, node);
        return result;
      case Op::kCompare:
        xor_(ecx, ecx);
        CompareIntegers(node);
        (this->*FormsOf(node).set)(cl);
        return rcx;
      case Op::kSelect: {
        CompareIntegers(node);
        Move(rax, d);
        (this->*FormsOf(node).move)(rax, Integer(c));
        return rax;
      }
      case Op::kQuotient:
        Move(rax, a);
        node.dtype == DType::kU64 ? xor_(edx, edx) : cqo();
        node.dtype == DType::kU64 ? div(Integer(b)) : idiv(Integer(b));
        return rax;
      case Op::kFloorDivide: {
        // Signs seldom change, and a branch keeps them off the longest chain.
        NegativeDividend& path = negative_dividends_.emplace_back();
        path.divisor = node.immediate;
        Move(rax, a);
        test(rax, rax);
        js(path.entry);
        DivideByMultiplying(path.divisor);
        L(path.exit);
        return rdx;
      }
      case Op::kTruncate:
        is_f64 ? vcvttsd2si(result, Register(a, xmm0))
               : vcvttss2si(result, Register(a, xmm0));
        return result;
      case Op::kMaskBits: {
        const Xmm mask = Test(node, VectorRegister(0, node.bytes));
        if (has_avx512_) {
          kmovw(result.cvt32(), k1);
        } else {
          is_f64 ? vmovmskpd(result.cvt32(), mask)
                 : vmovmskps(result.cvt32(), mask);
        }
        return result;
      }
      default:
        return EmitArithmetic(result, node);
    }
  }

  void Extend(const Reg64& to, DType dtype, const Operand& from) {
    const bool is_signed = InfoOf(dtype).kind == DTypeClass::kSigned;
    if (from.getBit() == 64) return mov(to, from);
    if (from.getBit() == 32)
      return is_signed ? movsxd(to, from) : mov(to.cvt32(), from);
    is_signed ? movsx(to, from) : movzx(to.cvt32(), from);
  }

  Reg64 EmitArithmetic(Reg64 result, const Node& node) {
    Id a = node.in[0];
    Id b = node.in[1];
    if (IsIn(b, result) && node.op != Op::kSub) std::swap(a, b);
    if (IsIn(b, result)) result = rax;
    const std::optional<uint32_t> immediate = Immediate(b);
    if (node.op == Op::kMul && immediate) {
      imul(result, Integer(a), static_cast<int>(*immediate));
      return result;
    }
    if (node.op == Op::kAdd && immediate && !IsIn(a, result)) {
      lea(result,
          ptr[IntegerRegister(a, rax) + static_cast<int32_t>(*immediate)]);
      return result;
    }
    Move(result, a);
    const auto apply = [&](const auto& right) {
      if (node.op == Op::kAdd) add(result, right);
      if (node.op == Op::kSub) sub(result, right);
      if (node.op == Op::kAnd) and_(result, right);
      if (node.op == Op::kOr) or_(result, right);
      if (node.op == Op::kXor) xor_(result, right);
    };
    if (node.op == Op::kMul) {
      imul(result, Integer(b));
    } else if (immediate) {
      apply(*immediate);
    } else {
      apply(static_cast<const Operand&>(Integer(b)));
    }
    return result;
  }

  void EmitShift(const Reg64& result, const Node& node) {
    const std::optional<int64_t> known = graph_.ConstantOf(node.in[1]);
    if (!known) Move(rcx, node.in[1]);
    Move(result, node.in[0]);
    const auto shift = [&](const auto& count) {
      if (node.op == Op::kShiftLeft) shl(result, count);
      if (node.op == Op::kShiftRight) shr(result, count);
      if (node.op == Op::kShiftRightSigned) sar(result, count);
    };
    known ? shift(static_cast<int>(*known & 63)) : shift(cl);
  }

  // rdx = rax / divisor, for a dividend of 63 bits: Granlund and Montgomery,
  // "Division by invariant integers using multiplication", theorem 4.2.
  void DivideByMultiplying(uint64_t divisor) {
    const int shift = static_cast<int>(std::bit_width(divisor - 1)) - 1;
    const auto multiplier = static_cast<uint64_t>(
        ((__uint128_t{1} << (64 + shift)) + divisor - 1) / divisor);
    mul(qword[InPool(&multiplier, sizeof(multiplier))]);
    shr(rdx, shift);
  }

  void CompareIntegers(const Node& node) {
    const Reg64 left = IntegerRegister(node.in[0], rax);
    const std::optional<uint32_t> immediate = Immediate(node.in[1]);
    immediate ? cmp(left, *immediate) : cmp(left, Integer(node.in[1]));
  }

  // The instructions that read the flags of a comparison.
  struct ConditionalForms {
    void (CodeGenerator::*set)(const Operand&);
    void (CodeGenerator::*move)(const Xbyak::Reg&, const Operand&);
    void (CodeGenerator::*jump)(const Xbyak::Label&, LabelType);
  };
  static const ConditionalForms& FormsOf(const Node& node) {
#define MLRT_FORMS(code)                                   \
  {                                                        \
    &CodeGenerator::set##code, &CodeGenerator::cmov##code, \
        &CodeGenerator::j##code                            \
  }
    // In the order of Condition.
    static constexpr ConditionalForms kForms[] = {
        MLRT_FORMS(e),  MLRT_FORMS(ne), MLRT_FORMS(l),
        MLRT_FORMS(le), MLRT_FORMS(b),  MLRT_FORMS(be)};
#undef MLRT_FORMS
    return kForms[static_cast<int>(node.condition)];
  }

  // ---- Effects. ----

  void EmitEffect(Id id, const Node& node) {
    switch (node.op) {
      case Op::kCall:
        return EmitCall(id, node);
      case Op::kStore:
        return EmitStore(node);
      case Op::kAssign:
        if (node.is_vector()) {
          const Xmm variable = ResultVector(node.in[0], node.bytes);
          Move(variable, node.in[1]);
          return Keep(node.in[0], variable);
        }
        return Keep(node.in[0], IntegerRegister(node.in[1], rax));
      case Op::kLabel:
        return L(labels_[node.immediate]);
      case Op::kJump:
        return jmp(labels_[node.immediate]);
      default:
        CompareIntegers(node);
        return (this->*FormsOf(node).jump)(labels_[node.immediate], T_NEAR);
    }
  }

  void EmitStore(const Node& node) {
    if (!node.is_vector()) {
      const Reg64 value = IntegerRegister(node.in[1], rax);
      return mov(ptr[AddressOf(node)],
                 value.changeBit(InfoOf(node.dtype).bits));
    }
    const Xmm value = Register(node.in[1], VectorRegister(0, node.bytes));
    const Xbyak::Address to = ptr[AddressOf(node)];
    if (node.bytes == 4) return vmovss(to, value);
    if (node.bytes == 8) return vmovsd(to, value);
    vmovups(to, value);
  }

  void EmitCall(Id id, const Node& node) {
    if (save_area_ == 0) {
      save_area_ = graph_.Reserve(32 * kMostVectorBytes + 16 * 8).offset;
    }
    std::vector<Id> live;
    for (Id other = 0; other < id; ++other) {
      const Home& home = homes_[other];
      if (home.kind == Kind::kRegister && home.last_use > id &&
          (graph_[other].is_vector() || home.index < kFirstPreservedRegister))
        live.push_back(other);
    }
    const auto transfer = [&](bool saves) {
      for (Id other : live) {
        const size_t index = homes_[other].index;
        if (graph_[other].is_vector()) {
          const Xmm reg = ResultVector(other, WidthOf(graph_[other]));
          const Xbyak::Address slot = ptr[rbx + save_area_ + 64 * index];
          saves ? vmovaps(slot, reg) : vmovaps(reg, slot);
        } else {
          const Reg64 reg = ResultInteger(other);
          const Xbyak::Address slot = ptr[rbx + save_area_ + 8 * (256 + index)];
          saves ? mov(slot, reg) : mov(reg, slot);
        }
      }
    };
    transfer(/*saves=*/true);
    // The second argument waits in rax, as the first may be in rsi.
    const Reg64 arguments[] = {rdi, rax, rdx, rcx};
    for (int i = 3; i >= 0; --i) {
      if (node.in[i] != kNoId) Move(arguments[i], node.in[i]);
    }
    mov(rsi, rax);
    vzeroupper();
    call(ptr[InPool(&node.immediate, sizeof(node.immediate))]);
    transfer(/*saves=*/false);
    movzx(eax, al);
    Keep(id, rax);
  }

  // ---- Vectors. ----

  // Finds the lanes that meet the node's condition: in k1 with AVX-512, and
  // otherwise in the signs of the result, which may be `scratch`.
  Xmm Test(const Node& node, const Xmm& scratch) {
    const bool is_f64 = node.dtype == DType::kF64;
    const Xmm a = Register(node.in[0], scratch);
    if (node.condition == Condition::kSignSet) {
      if (has_avx512_) is_f64 ? vpmovq2m(k1, a) : vpmovd2m(k1, a);
      return a;
    }
    // In the order of Condition. Only "not equal" and "unordered" hold for NaN.
    constexpr uint8_t kPredicates[] = {0x00, 0x04, 0x11, 0x12, 0, 0, 0x03};
    const uint8_t predicate = kPredicates[static_cast<int>(node.condition)];
    const Place b = Vector(node.in[1], Scratch(1, scratch));
    const auto compare = [&](const auto& to) {
      is_f64 ? vcmppd(to, a, b, predicate) : vcmpps(to, a, b, predicate);
    };
    has_avx512_ ? compare(k1) : compare(scratch);
    return scratch;
  }

  void EmitVector(const Xmm& result, const Node& node) {
    const auto [a, b, c, d] = node.in;
    const bool is_f64 = node.dtype == DType::kF64;
    const Xmm first = Scratch(0, result);
    switch (node.op) {
      case Op::kVariable:
        return Move(result, a);
      case Op::kLoad:
        return LoadVector(result.getIdx(), AddressOf(node), node.bytes);
      case Op::kBroadcast:
        return Broadcast(result, ptr[AddressOf(node)], is_f64);
      case Op::kShuffle:
        return b == kNoId ? Permute(result, a, graph_.pattern(node))
                          : Shuffle(result, a, b, graph_.pattern(node));
      case Op::kCompare:
        if (!has_avx512_) return vmovaps(result, Test(node, first));
        Test(node, first);
        return is_f64 ? vpmovm2q(result, k1) : vpmovm2d(result, k1);
      case Op::kSelect: {
        const Xmm mask = Test(node, first);
        const Xmm otherwise = Register(d, Scratch(1, result));
        const Place chosen = Vector(c, Scratch(2, result));
        if (has_avx512_) {
          return is_f64 ? vblendmpd(result | k1, otherwise, chosen)
                        : vblendmps(result | k1, otherwise, chosen);
        }
        return is_f64 ? vblendvpd(result, otherwise, chosen, mask)
                      : vblendvps(result, otherwise, chosen, mask);
      }
      case Op::kShiftLeft: {
        const auto count = static_cast<uint8_t>(node.immediate);
        return is_f64 ? vpsllq(result, Register(a, first), count)
                      : vpslld(result, Register(a, first), count);
      }
      case Op::kShiftRightSigned:
        return vpsrad(result, Register(a, first),
                      static_cast<uint8_t>(node.immediate));
      case Op::kSqrt:
        return is_f64 ? vsqrtpd(result, Vector(a, first))
                      : vsqrtps(result, Vector(a, first));
      case Op::kRound: {
        // A Rounding is the instruction's own mode. The 8 silences "inexact".
        const auto mode = static_cast<uint8_t>(node.immediate | 8);
        const Xmm x = Register(a, first);
        if (has_avx512_)
          return is_f64 ? vrndscalepd(result, x, mode)
                        : vrndscaleps(result, x, mode);
        return is_f64 ? vroundpd(result, x, mode) : vroundps(result, x, mode);
      }
      case Op::kMulAdd:
      case Op::kNegMulAdd:
      case Op::kMulSub:
        return EmitFusedProduct(result, node);
      case Op::kResize:
        if (is_f64)
          return vcvtps2pd(result,
                           Register(a, VectorRegister(0, node.bytes / 2)));
        // The node is as wide as the doubles that it reads.
        return vcvtpd2ps(VectorRegister(result.getIdx(), node.bytes / 2),
                         Register(a, first));
      case Op::kFromLanes:
        return vcvtdq2ps(result, Register(a, first));
      case Op::kFromInteger:
        vxorps(xmm0, xmm0, xmm0);
        return is_f64 ? vcvtsi2sd(result, xmm0, IntegerRegister(a, rax))
                      : vcvtsi2ss(result, xmm0, IntegerRegister(a, rax));
      case Op::kFromBits:
        return vmovq(result, IntegerRegister(a, rax));
      default:
        return EmitBinary(result, node);
    }
  }

  void EmitBinary(const Xmm& result, const Node& node) {
    Id left = node.in[0];
    Id right = node.in[1];
    const bool commutes =
        node.op == Op::kAdd || (node.op >= Op::kMul && node.op <= Op::kXor);
    if (commutes && homes_[left].kind != Kind::kRegister)
      std::swap(left, right);
    const Xmm a = Register(left, Scratch(0, result));
    const Place place = Vector(right, Scratch(1, result));
    const Operand& b = place;
    const bool is_f64 = node.dtype == DType::kF64;
    switch (node.op) {
      case Op::kAdd:
        if (node.dtype == DType::kI32) return vpaddd(result, a, b);
        return is_f64 ? vaddpd(result, a, b) : vaddps(result, a, b);
      case Op::kSub:
        if (node.dtype == DType::kI32) return vpsubd(result, a, b);
        return is_f64 ? vsubpd(result, a, b) : vsubps(result, a, b);
      case Op::kMul:
        return is_f64 ? vmulpd(result, a, b) : vmulps(result, a, b);
      case Op::kDiv:
        return is_f64 ? vdivpd(result, a, b) : vdivps(result, a, b);
      case Op::kMin:
        return is_f64 ? vminpd(result, a, b) : vminps(result, a, b);
      case Op::kMax:
        return is_f64 ? vmaxpd(result, a, b) : vmaxps(result, a, b);
      case Op::kAnd:
        return vandps(result, a, b);
      case Op::kOr:
        return vorps(result, a, b);
      default:
        return vxorps(result, a, b);
    }
  }

  void EmitFusedProduct(const Xmm& result, const Node& node) {
    Id a = node.in[0];
    Id b = node.in[1];
    const Id c = node.in[2];
    const bool is_f64 = node.dtype == DType::kF64;
    if (IsIn(b, result)) std::swap(a, b);
    if (IsIn(a, result) && !IsIn(c, result)) {
      const Xmm x = Register(b, Scratch(0, result));
      const Place y = Vector(c, Scratch(1, result));
      if (node.op == Op::kMulAdd)
        return is_f64 ? vfmadd213pd(result, x, y) : vfmadd213ps(result, x, y);
      if (node.op == Op::kMulSub)
        return is_f64 ? vfmsub213pd(result, x, y) : vfmsub213ps(result, x, y);
      return is_f64 ? vfnmadd213pd(result, x, y) : vfnmadd213ps(result, x, y);
    }
    if (homes_[a].kind != Kind::kRegister) std::swap(a, b);
    Move(result, c);
    const Xmm x = Register(a, Scratch(0, result));
    const Place y = Vector(b, Scratch(1, result));
    if (node.op == Op::kMulAdd)
      return is_f64 ? vfmadd231pd(result, x, y) : vfmadd231ps(result, x, y);
    if (node.op == Op::kMulSub)
      return is_f64 ? vfmsub231pd(result, x, y) : vfmsub231ps(result, x, y);
    is_f64 ? vfnmadd231pd(result, x, y) : vfnmadd231ps(result, x, y);
  }

  void Broadcast(const Xmm& result, const Operand& from, bool is_f64) {
    if (!is_f64) return vbroadcastss(result, from);
    result.isXMM() ? vmovddup(result, from) : vbroadcastsd(Wide(result), from);
  }

  // Puts the pattern in `to`, for two sources of that width.
  void LoadIndices(const Xmm& to, const Pattern& words) {
    const int count = to.getBit() / 32;
    std::array<int32_t, std::tuple_size_v<Pattern>> indices;
    for (int i = 0; i < count; ++i) {
      const int word = std::max<int>(words[i], 0);
      indices[i] = word % kSecondSource + word / kSecondSource * count;
    }
    vmovups(to, ptr[InPool(indices.data(), count * sizeof(int32_t))]);
  }

  // `result` may be scratch register 0. It uses 1 and 2.
  void Permute(const Xmm& result, Id a, const Pattern& words) {
    const int bytes = result.getBit() / 8;
    const int reach = Reach(words, bytes);
    const Xmm wide_result = VectorRegister(result.getIdx(), reach);
    const Xmm source = Register(a, VectorRegister(1, reach));
    if (Matches(words, [](int i) { return i; }))
      return vmovaps(wide_result, source);
    if (const auto immediate = ShuffleImmediate(words, 1, 4, 4))
      return vpermilps(wide_result, source, *immediate);
    for (const bool is_f64 : {false, true}) {
      if (Matches(words, [&](int i) { return is_f64 ? i % 2 : 0; }))
        return Broadcast(result, Xmm(source.getIdx()), is_f64);
    }
    for (int part = 1; part < reach / bytes; ++part) {
      if (!Matches(words, [&](int i) { return i + part * bytes / 4; }))
        continue;
      if (!has_avx512_) return vextractf128(result, Wide(source), 1);
      if (bytes == 16) return vextractf32x4(result, Wide(source), part);
      return vextractf64x4(result, Xbyak::Zmm(source.getIdx()), 1);
    }
    if (reach == 32 && Matches(words, [](int i) { return i % 4; })) {
      const Xmm low(source.getIdx());
      if (!has_avx512_)
        return vinsertf128(Wide(wide_result), Wide(source), low, 1);
      return vinsertf32x4(Wide(wide_result), Wide(source), low, 1);
    }
    if (const auto immediate = ShuffleImmediate(words, 2, 4, 4))
      return vpermpd(Wide(wide_result), source, *immediate);
    const Xmm indices = Scratch(2, source);
    LoadIndices(indices, words);
    vpermps(Wide(wide_result), Wide(indices), source);
  }

  void Shuffle(const Xmm& result, Id a, Id b, const Pattern& words) {
    const Xmm wide_result =
        VectorRegister(result.getIdx(), Reach(words, result.getBit() / 8));
    const Xmm first = Scratch(0, wide_result);
    const Xmm second = Scratch(1, wide_result);
    if (const auto immediate = ShuffleImmediate(words, 1, 4, 2)) {
      const Xmm x = Register(a, first);
      return vshufps(wide_result, x, Vector(b, second), *immediate);
    }
    if (has_avx512_) {
      const Xmm x = Register(a, first);
      const bool is_free = !IsIn(a, result) && !IsIn(b, result);
      const Xmm indices = is_free ? wide_result : Scratch(2, wide_result);
      LoadIndices(indices, words);
      vpermi2ps(indices, x, Vector(b, second));
      if (!is_free) vmovaps(wide_result, indices);
      return;
    }
    // Halves of each, or else each on its own and a blend.
    for (int halves = 0; wide_result.isYMM() && halves < 4; ++halves) {
      const int low = halves % 2;
      const int high = halves / 2;
      if (!Matches(words, [&](int i) {
            return i < 4 ? 4 * low + i : kSecondSource + 4 * high + i - 4;
          }))
        continue;
      const Xmm x = Register(a, first);
      return vperm2f128(Wide(wide_result), Wide(x), Vector(b, second),
                        low | (2 + high) << 4);
    }
    std::array<Pattern, 2> parts;
    for (Pattern& part : parts) part.fill(kAnyWord);
    uint8_t from_second = 0;
    for (int i = 0; i < std::ssize(words); ++i) {
      if (words[i] == kAnyWord) continue;
      const int which = words[i] / kSecondSource;
      parts[which][i] = static_cast<int8_t>(words[i] % kSecondSource);
      from_second |= which << i;
    }
    const auto in_place = [&](int which, Id id) {
      const Xmm to = Scratch(which, result);
      if (Matches(parts[which], [](int i) { return i; }))
        return Register(id, to);
      Permute(to, id, parts[which]);
      return to;
    };
    const Xmm x = in_place(0, a);
    vblendps(result, x, in_place(1, b), from_second);
  }

  Graph& graph_;
  const bool has_avx512_;
  const std::vector<Home> homes_;
  std::vector<Xbyak::Label> labels_;
  std::deque<NegativeDividend> negative_dividends_;
  size_t save_area_ = 0;  // For the registers that a call may change.
};

}  // namespace

int TargetVectorBytes() {
  const auto bytes = static_cast<int>(hwy::VectorBytes());
  return bytes >= 32 ? bytes : 0;
}

absl::StatusOr<std::vector<uint8_t>> Assemble(Graph& graph, int vector_bytes) {
  const auto num_calls =
      std::ranges::count(graph.nodes(), Op::kCall, &Node::op);
  std::vector<uint8_t> code((graph.nodes().size() + 1) * kMostBytesOfANode +
                            num_calls * kMostBytesToSaveRegisters);
  Xbyak::ClearError();
  code.resize(Emitter(graph, vector_bytes, code).Emit());
  if (const int error = Xbyak::GetError(); error != 0) {
    return absl::InternalError(absl::StrCat(
        "the assembler failed: ", Xbyak::ConvertErrorToString(error)));
  }
  return code;
}

}  // namespace mlrt::internal::native
