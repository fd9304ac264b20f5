#include "bench/large_programs.h"

#include <pthread.h>

#include <cstddef>
#include <string>

#include "compiler/passes/pipeline.h"
#include "compiler/text/parser.h"
#include "kernels/builtin_ops.h"
#include "runtime/exec/executable.h"
#include "tests/support/matchers.h"

namespace mlrt::internal {
namespace {

absl::Status CompileAndLoad(const std::string& text) {
  MLRT_ASSIGN_OR_RETURN(Module module,
                        ParseModule(text, "large", BuiltinOps()));
  PassContext context = {.module = module, .ops = BuiltinOps()};
  MLRT_RETURN_IF_ERROR(Optimize(context));
  return Executable::Load(std::move(module)).status();
}

void* CompileEachForm(void*) {
  for (const LargeProgram& program : LargePrograms()) {
    EXPECT_OK(CompileAndLoad(program.make(20'000))) << program.name;
  }
  return nullptr;
}

// Code that recursed along a chain would have about 50 bytes for each link.
TEST(LargeProgramsTest, CompileOnASmallStack) {
  constexpr size_t kStackBytes = 1 << 20;
  pthread_attr_t attributes;
  ASSERT_EQ(pthread_attr_init(&attributes), 0);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, kStackBytes), 0);
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, CompileEachForm, nullptr), 0);
  EXPECT_EQ(pthread_join(thread, nullptr), 0);
  pthread_attr_destroy(&attributes);
}

}  // namespace

}  // namespace mlrt::internal
