workspace(name = "mlrt")

load("//:workspace.bzl", "mlrt_workspace")
load("//tools/build:prefix.bzl", "interpreter_repository")

mlrt_workspace()

interpreter_repository(
    name = "clients",
    lock = "//tests/serve:clients.lock",
)
