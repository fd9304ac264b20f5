#ifndef MLRT_COMPILER_TEXT_PRINTER_H_
#define MLRT_COMPILER_TEXT_PRINTER_H_

#include <string>

#include "runtime/bytecode/module.h"

namespace mlrt::internal {

struct PrintOptions {
  bool locations = true;
  bool result_types = true;
  // Prints "..." for the elements of a large tensor. Such text does not parse.
  bool elide_weights = false;
};

// The .mlasm text of `module`, whose ValueIds must be in range. With the
// default options, ParseModule() reads it back as the same program.
std::string PrintModule(const Module& module, const PrintOptions& options = {});

}  // namespace mlrt::internal

#endif  // MLRT_COMPILER_TEXT_PRINTER_H_
