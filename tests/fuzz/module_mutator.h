#ifndef MLRT_TESTS_FUZZ_MODULE_MUTATOR_H_
#define MLRT_TESTS_FUZZ_MODULE_MUTATOR_H_

#include "runtime/bytecode/module.h"
#include "tests/fuzz/made_up.h"

namespace mlrt::internal {
// A verified module with a few changes to its ops, attributes, constants, types
// or order. Most results verify, as flipped bytes seldom do. All can be written
// and printed.
Module Mutate(const Module& module, MadeUp& made_up);

}  // namespace mlrt::internal

#endif  // MLRT_TESTS_FUZZ_MODULE_MUTATOR_H_
