#include "runtime/link/code_writer.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace mlrt::internal {

int CodeWriter::Emit(const Code& code) {
  code_.push_back(code);
  may_chain_.push_back(false);
  chained_ = kNoRegister;
  return Here() - 1;
}

bool CodeWriter::Chain(Code& code) const {
  const bool commutes = code.operation == Operation::kAddI64 ||
                        code.operation == Operation::kMulI64 ||
                        code.operation == Operation::kMulAddI64;
  if (commutes && code.b == chained_) std::swap(code.a, code.b);
  if (code.a != chained_) return false;
  code.operation = static_cast<Operation>(static_cast<int>(code.operation) + 1);
  return true;
}

void CodeWriter::EmitScalar(Code code) {
  const bool is_chained = Chain(code);
  if (code.operation == Operation::kAddI64Chained &&
      (code_.back().operation == Operation::kMulI64 ||
       code_.back().operation == Operation::kMulI64Chained)) {
    Code& product = code_.back();
    product.operation = product.operation == Operation::kMulI64
                            ? Operation::kMulAddI64
                            : Operation::kMulAddI64Chained;
    product.c = static_cast<int32_t>(code.b);
    product.detail = std::exchange(product.dst, code.dst);
  } else {
    may_chain_[Emit(code)] = !is_chained;
  }
  chained_ = code.dst;
}

void CodeWriter::EmitScalarCopy(Register to, Register from) {
  if (chained_ != kNoRegister &&
      code_.back().operation == Operation::kCopyScalar) {
    Code& first = code_.back();
    first.operation = Operation::kCopyScalars;
    first.b = from;
    first.detail = to;
  } else {
    Emit({.operation = Operation::kCopyScalar, .dst = to, .a = from});
  }
  chained_ = to;
}

void CodeWriter::JumpHereFrom(int jump) {
  code_[jump].c = Here() - jump;
  chained_ = kNoRegister;
}

void CodeWriter::EmitBackEdge(Code repeat, int entry, int top) {
  // A carried scalar then goes round without a store and a load.
  if (top < Here() && may_chain_[top] && Chain(code_[top])) {
    code_[entry].a = chained_;
  }
  repeat.flags = std::min(2 * (Here() - top + 1), 10'000);
  repeat.c = top - Here();
  Emit(repeat);
}

}  // namespace mlrt::internal
