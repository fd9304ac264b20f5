"""The libraries and toolchains of the prefix. prefix.bzl fills in the %NAMES%."""

load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@bazel_tools//tools/python:toolchain.bzl", "py_runtime_pair")

package(default_visibility = ["//visibility:public"])

PREFIX = "%PREFIX%"

exports_files([
    "bin/flatc",
    "bin/protoc",
])

# The compiler finds every header in the prefix, so a library is only its link flags.
[cc_library(
    name = name,
    linkopts = ["-l" + library for library in libraries.split(" ") if library],
) for name, libraries in {
    "absl": "%ABSL%",
    "benchmark": "benchmark",
    "cli11": "",
    "fiber": "boost_fiber boost_context",
    "flatbuffers": "",
    "grpc": "grpc++ grpc gpr",
    "gtest_main": "gtest_main gmock gtest",
    "http": "boost_url",  # Beast and Asio are only headers.
    "hwy": "hwy",
    "json": "",
    "openblas": "cblas",
    "prometheus": "prometheus-cpp-core",
    "protobuf": "protobuf-lite",
    "simdjson": "simdjson",
    "snappy": "snappy",
    "tbb": "tbb",
    "utf8": "utf8_validity",
    "zip": "zip",
    "zlib": "z",
}.items()]

cc_toolchain_config(
    name = "cc_config",
    abi_libc_version = "2.28",
    abi_version = "gcc",
    compile_flags = [
        "-isystem",
        PREFIX + "/include",
        "-Wall",
        "-Wno-sign-compare",
        # So that a new element type or opcode is handled everywhere.
        "-Werror=switch",
        # A fused multiply-add appears only where a kernel asks for one. Otherwise
        # a scalar and a vector path could round differently.
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fno-semantic-interposition",
    ],
    compiler = "gcc",
    cpu = "k8",
    # Not the whole prefix: Bazel's output root is in it, and headers under these
    # directories are not tracked.
    cxx_builtin_include_directories = [
        PREFIX + "/include",
        PREFIX + "/lib/gcc",
        PREFIX + "/x86_64-conda-linux-gnu",
    ],
    cxx_flags = [
        "-std=c++20",
        "-include",
        "%PRECOMPILED%",
    ],
    dbg_compile_flags = ["-g"],
    host_system_name = "local",
    link_flags = [
        "-L" + PREFIX + "/lib",
        "-Wl,-rpath," + PREFIX + "/lib",
        "-Wl,--as-needed",
    ],
    link_libs = [
        "-lstdc++",
        "-lm",
        "-pthread",
    ],
    opt_compile_flags = [
        "-O2",
        "-DNDEBUG",
    ],
    supports_start_end_lib = False,
    target_libc = "glibc",
    target_system_name = "local",
    tool_paths = {tool: PREFIX + "/bin/x86_64-conda-linux-gnu-" + tool for tool in [
        "ar",
        "cpp",
        "dwp",
        "gcov",
        "ld",
        "llvm-cov",
        "nm",
        "objcopy",
        "objdump",
        "strip",
    ]} | {"gcc": "%COMPILER%"},
    toolchain_identifier = "conda-gcc",
    unfiltered_compile_flags = ["-fno-canonical-system-headers"],
)

filegroup(name = "no_files")

cc_toolchain(
    name = "cc",
    all_files = ":no_files",
    compiler_files = ":no_files",
    dwp_files = ":no_files",
    linker_files = ":no_files",
    objcopy_files = ":no_files",
    strip_files = ":no_files",
    toolchain_config = ":cc_config",
)

toolchain(
    name = "cc_toolchain",
    toolchain = ":cc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

py_runtime(
    name = "python3",
    interpreter_path = PREFIX + "/bin/python",
    python_version = "PY3",
    stub_shebang = "#!" + PREFIX + "/bin/python",
)

py_runtime_pair(
    name = "python",
    py3_runtime = ":python3",
)

toolchain(
    name = "python_toolchain",
    toolchain = ":python",
    toolchain_type = "@bazel_tools//tools/python:toolchain_type",
)
