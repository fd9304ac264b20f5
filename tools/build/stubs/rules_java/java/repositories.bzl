"""Stands in for rules_java, which Bazel would otherwise download. mlrt has no Java."""

def rules_java_dependencies():
    pass

def rules_java_toolchains():
    pass
