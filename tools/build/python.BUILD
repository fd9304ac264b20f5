"""nanobind, and the headers of one Python. prefix.bzl fills in the %NAMES%."""

package(default_visibility = ["//visibility:public"])

# The Python and ABI tags of a wheel that is built with these headers.
exports_files(["wheel_tag"])

cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    hdrs = glob([
        "nanobind/**/*.h",
        "python/**/*.h",
    ]),
    copts = [
        "-Os",
        "-fno-strict-aliasing",
        "-fvisibility=hidden",
    ],
    # Its own domain keeps mlrt's types apart from other nanobind modules'.
    defines = ["NB_DOMAIN=mlrt"] + "%DEFINES%".split(" "),
    includes = [
        "nanobind/ext/robin_map/include",
        "nanobind/include",
        "python",
    ],
    textual_hdrs = glob(["nanobind/src/*.cpp"]),
)
