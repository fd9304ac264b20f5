#ifndef MLRT_TOOLS_TUNE_REPORT_H_
#define MLRT_TOOLS_TUNE_REPORT_H_

#include <string>

#include "tools/tune/findings.h"

namespace mlrt::tools {

// One HTML page that needs no other file and runs no script.
std::string ReportAsHtml(const Findings& findings);

}  // namespace mlrt::tools

#endif  // MLRT_TOOLS_TUNE_REPORT_H_
