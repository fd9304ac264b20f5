"""Exposes the conda-forge prefix that ./bazelw installed as a repository."""

def _prefix_repository_impl(ctx):
    prefix = ctx.os.environ.get("MLRT_PREFIX")
    if not prefix:
        fail("MLRT_PREFIX is not set: run ./bazelw in place of bazel")
    prefix = ctx.path(prefix)

    # Abseil ships as dozens of small libraries. --as-needed drops the unused ones.
    absl = sorted([
        file.basename.removeprefix("lib").removesuffix(".so")
        for file in prefix.get_child("lib").readdir()
        if file.basename.startswith("libabsl_") and file.basename.endswith(".so")
    ])
    ctx.template("BUILD.bazel", ctx.attr.build_file, {
        "%ABSL%": " ".join(absl),
        "%PRECOMPILED%": ctx.os.environ["MLRT_PRECOMPILED"],
        "%PREFIX%": str(prefix),
    })
    for tool in ["flatc", "protoc"]:
        ctx.symlink(prefix.get_child("bin", tool), "bin/" + tool)

prefix_repository = repository_rule(
    _prefix_repository_impl,
    attrs = {"build_file": attr.label()},
    environ = ["MLRT_PRECOMPILED", "MLRT_PREFIX"],
    local = True,
)
