workspace(name = "mlrt")

load("//:workspace.bzl", "mlrt_workspace")

mlrt_workspace()
