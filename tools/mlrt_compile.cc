// mlrt-compile: compiles a model to a .mlrt file, and explains its loops.

#include <string>
#include <vector>

#include "api/compiler.h"
#include "tools/console.h"
#include "tools/explain.h"
#include "tools/flags.h"
#include "tools/interrupts.h"

namespace mlrt::tools {
namespace {

ExitStatus Compile(CompileFlags flags) {
  const Interrupts interrupts;
  std::vector<std::string> warnings;
  std::vector<LoopReport> loops;
  flags.compile.warnings = &warnings;
  if (flags.explain) flags.compile.loops = &loops;
  const absl::Status status =
      flags.output ? CompileToFile(flags.model, *flags.output, flags.compile)
                   : LoadModel(flags.model, flags.compile).status();
  Warn(warnings);
  if (!status.ok()) return Fail(kUnusable, status);
  if (!flags.explain) return kSuccess;
  return Print(flags.json ? ExplainAsJson(loops) : ExplainAsText(loops));
}

}  // namespace

}  // namespace mlrt::tools

int main(int argc, char** argv) {
  return mlrt::tools::Compile(mlrt::tools::ParseCompileFlags(argc, argv));
}
