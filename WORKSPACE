workspace(name = "mlrt")

load("//:workspace.bzl", "mlrt_workspace")
load("//tools/build:prefix.bzl", "interpreter_repository", "prefix_repository")

mlrt_workspace()

interpreter_repository(
    name = "onnxruntime",
    lock = "//tests/differential/onnx:onnxruntime.lock",
)

interpreter_repository(
    name = "clients",
    lock = "//tests/server:clients.lock",
)

interpreter_repository(
    name = "tensorflow",
    lock = "//tests/differential/tensorflow:tensorflow.lock",
)

[prefix_repository(
    name = sanitizer,
    build_file = "//tools/build:deps.BUILD",
    sanitizer = sanitizer,
) for sanitizer in [
    "asan",
    "tsan",
]]
