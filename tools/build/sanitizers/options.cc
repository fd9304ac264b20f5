// The sanitizers' settings, built in so that a binary behaves the same outside
// Bazel.

#ifndef MLRT_SYMBOLIZER  // The compiler's wrapper defines it.
#define MLRT_SYMBOLIZER "llvm-symbolizer"
#endif

// The runtime turns a refused allocation into an error.
#define MLRT_COMMON_OPTIONS \
  "allocator_may_return_null=1:external_symbolizer_path=" MLRT_SYMBOLIZER

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

// A fake stack for each of thousands of fibers would take gigabytes.
const char* __asan_default_options() {
  return MLRT_COMMON_OPTIONS ":detect_leaks=1:max_uar_stack_size_log=16";
}

const char* __ubsan_default_options() {
  return MLRT_COMMON_OPTIONS ":print_stacktrace=1";
}

// A task that is still queued at exit lies in oneTBB's own heap, where the leak
// check does not look for pointers.
const char* __lsan_default_suppressions() { return "leak:StartWorker\n"; }
const char* __lsan_default_options() { return "print_suppressions=0"; }

// A test kills its server, so a report must end the process at once. Others
// start a tool a thousand times, and cannot wait a second at each exit.
const char* __tsan_default_options() {
  return MLRT_COMMON_OPTIONS ":halt_on_error=1:atexit_sleep_ms=0";
}

[[gnu::weak]] void grpc_init();

// OpenSSL and gRPC come prebuilt, and hand data between threads unseen. Where
// gRPC has called Abseil, a report shows only Abseil's frame.
const char* __tsan_default_suppressions() {
  return grpc_init == nullptr
             ? "race:libcrypto\n"
             : "race:libcrypto\nrace:libgrpc\nrace:libgpr\nrace:libabsl_\n";
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
