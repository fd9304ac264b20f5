#ifndef MLRT_RUNTIME_LINK_CODE_WRITER_H_
#define MLRT_RUNTIME_LINK_CODE_WRITER_H_

#include <limits>
#include <vector>

#include "runtime/link/code.h"

namespace mlrt::internal {

inline constexpr Register kNoRegister = std::numeric_limits<Register>::max();

// Appends codes to a function. It joins neighboring scalar codes into one, and
// chains them through a machine register.
class CodeWriter {
 public:
  explicit CodeWriter(std::vector<Code>& code) : code_(code) {}

  int Here() const { return static_cast<int>(code_.size()); }

  // Returns the code's position.
  int Emit(const Code& code);
  // For a code that has a chained twin.
  void EmitScalar(Code code);
  void EmitScalarCopy(Register to, Register from);

  void JumpHereFrom(int jump);
  // Ends the loop that has its kZeroCounter at `entry`, and its body at `top`.
  void EmitBackEdge(Code repeat, int entry, int top);

 private:
  // Makes `code` its chained twin, if it reads what the last code gave.
  bool Chain(Code& code) const;

  std::vector<Code>& code_;
  Register chained_ =
      kNoRegister;  // What a chained code would read, if it came next.
  std::vector<bool> may_chain_;  // By position.
};

}  // namespace mlrt::internal

#endif  // MLRT_RUNTIME_LINK_CODE_WRITER_H_
