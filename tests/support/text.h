// For tests of text and files that need few ops and no kernels.

#ifndef MLRT_TESTS_SUPPORT_TEXT_H_
#define MLRT_TESTS_SUPPORT_TEXT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/bytecode/module.h"
#include "runtime/op/op_registry.h"

namespace mlrt::internal {

// Ops that have only their rules:
//
//   same (x, [y]...) {count, scale, label, sizes, to}: one result of x's type.
//   pair (a, b): two results, of their types.
//   broadcast (a, b): one result, with NumPy's shape rule.
const OpRegistry& ToyOps();

// Parses `text` as the file "t.mlasm", with ToyOps().
absl::StatusOr<Module> ParseToy(std::string_view text);

// A program, as it prints without locations, that has every kind of
// instruction, type, attribute and constant.
std::string_view EveryFeature();

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_SUPPORT_TEXT_H_
