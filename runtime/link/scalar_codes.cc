#include "runtime/link/scalar_codes.h"

#include <optional>
#include <utility>

namespace mlrt::internal {

std::optional<ScalarCode> AsScalarCode(const Function& function,
                                       const Instruction& instruction) {
  if (instruction.opcode != Opcode::kOp ||
      instruction.op->scalar_form == ScalarForm::kNone ||
      !function.type(instruction.results[0]).is_scalar()) {
    return std::nullopt;
  }
  ValueId a = instruction.operands.front();
  ValueId b = instruction.operands.back();
  if (!function.type(a).is_scalar() || !function.type(b).is_scalar())
    return std::nullopt;
  ScalarForm form = instruction.op->scalar_form;
  if (form == ScalarForm::kGreater || form == ScalarForm::kGreaterEqual) {
    form = form == ScalarForm::kGreater ? ScalarForm::kLess
                                        : ScalarForm::kLessEqual;
    std::swap(a, b);
  }

  struct Entry {
    ScalarForm form;
    DType dtype;
    Operation operation;
  };
#define MLRT_ENTRY(form, type, T, expression) \
  {ScalarForm::k##form, DType::k##type, Operation::k##form##type},
  static constexpr Entry kEntries[] = {
      {ScalarForm::kDiv, DType::kI64, Operation::kDivI64},
      {ScalarForm::kMod, DType::kI64, Operation::kModI64},
      MLRT_SCALAR_CODES(MLRT_ENTRY)};
#undef MLRT_ENTRY
  for (const Entry& entry : kEntries) {
    if (entry.form == form && entry.dtype == function.type(a).dtype) {
      return ScalarCode{entry.operation, a, b};
    }
  }
  return std::nullopt;
}

}  // namespace mlrt::internal
