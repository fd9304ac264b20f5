"""Macros for tests and generated code."""

# Test code is not optimized, and has GoogleTest precompiled.
TEST_COPTS = ["-O0", "-DMLRT_IS_TEST"]

# Where this repository stands. It is empty unless another workspace builds it.
_ROOT = Label("//:all").workspace_root

def mlrt_test(name, srcs, deps, size = "small", **kwargs):
    """A GoogleTest binary."""
    native.cc_test(
        name = name,
        size = size,
        srcs = srcs,
        copts = TEST_COPTS,
        deps = deps + ["@deps//:gtest_main"],
        **kwargs
    )

def mlrt_fuzzer(name, deps, **kwargs):
    """The libFuzzer binary NAME_fuzzer. Without --config=asan it is left out."""
    native.cc_binary(
        name = name + "_fuzzer",
        testonly = True,
        srcs = [name + "_fuzzer.cc"],
        linkopts = ["-fsanitize=fuzzer"],
        target_compatible_with = select({
            "//tools/build/sanitizers:has_fuzzer": [],
            "//conditions:default": ["//tools/build/sanitizers:nowhere"],
        }),
        deps = deps,
        **kwargs
    )

def flatbuffer_library(name, src, **kwargs):
    """The C++ header NAME_generated.h for the schema NAME.fbs."""
    header = src.removesuffix(".fbs") + "_generated.h"
    native.genrule(
        name = name + "_header",
        srcs = [src],
        outs = [header],
        cmd = "$(execpath @deps//:bin/flatc) --cpp --scoped-enums -o $(RULEDIR) $<",
        tools = ["@deps//:bin/flatc"],
    )
    native.cc_library(name = name, hdrs = [header], deps = ["@deps//:flatbuffers"], **kwargs)

def protobuf_library(name, src, **kwargs):
    """The C++ classes, in NAME.pb.h, for the self-contained schema NAME.proto.

    They use protobuf's lite runtime, which builds no descriptors at start-up.
    """
    stem = src.removesuffix(".proto")
    native.genrule(
        name = name + "_sources",
        srcs = [src],
        outs = [stem + ".pb.cc", stem + ".pb.h"],
        cmd = "$(execpath @deps//:bin/protoc) -I%s --cpp_out=lite:$(GENDIR)/%s $<" % (_ROOT or ".", _ROOT),
        tools = ["@deps//:bin/protoc"],
    )
    native.cc_library(
        name = name,
        srcs = [stem + ".pb.cc"],
        hdrs = [stem + ".pb.h"],
        deps = ["@deps//:absl", "@deps//:protobuf"],
        **kwargs
    )
