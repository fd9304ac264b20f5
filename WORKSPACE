workspace(name = "mlrt")

load("//tools/build:prefix.bzl", "prefix_repository")

prefix_repository(
    name = "deps",
    build_file = "//tools/build:deps.BUILD",
)

register_toolchains(
    "@deps//:cc_toolchain",
    "@deps//:python_toolchain",
)
