#ifndef MLRT_API_NATIVE_REPORT_H_
#define MLRT_API_NATIVE_REPORT_H_

#include <vector>

#include "api/compiler.h"
#include "runtime/bytecode/module.h"

namespace mlrt::internal {

// Fills in what the reports say of native code.
void ReportNativeCode(const Module& module, std::vector<LoopReport>& reports);

}  // namespace mlrt::internal

#endif  // MLRT_API_NATIVE_REPORT_H_
