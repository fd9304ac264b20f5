// mlrt-dump: prints a .mlrt file as .mlasm text.

#include <string>

#include "api/compiler.h"
#include "tools/console.h"
#include "tools/flags.h"

int main(int argc, char** argv) {
  namespace tools = mlrt::tools;
  const tools::DumpFlags flags = tools::ParseDumpFlags(argc, argv);
  const absl::StatusOr<std::string> text = mlrt::Disassemble(flags.file);
  return text.ok() ? tools::Print(*text)
                   : tools::Fail(tools::kUnusable, text.status());
}
