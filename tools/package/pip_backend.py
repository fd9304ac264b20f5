"""The build backend (PEP 517) for `pip install`. It needs only Python itself."""

import os
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path
from typing import Any

# A backend starts in the root of the source tree, as `bazel run` does.
PROJECT: dict[str, Any] = tomllib.loads(Path("pyproject.toml").read_text())["project"]
NAME = f"{PROJECT['name']}-{PROJECT['version']}"


def metadata() -> str:
    lines = [
        "Metadata-Version: 2.2",
        f"Name: {PROJECT['name']}",
        f"Version: {PROJECT['version']}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        *(f"Requires-Dist: {needed}" for needed in PROJECT["dependencies"]),
    ]
    for extra, packages in PROJECT["optional-dependencies"].items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {name}; extra == "{extra}"' for name in packages]
    return "\n".join([*lines, ""])


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    """Lets pip find a missing dependency before the long build, not after."""
    info = Path(metadata_directory, f"{NAME}.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(metadata())
    return info.name


def build_wheel(
    wheel_directory: str,
    config_settings: object = None,
    metadata_directory: object = None,
) -> str:
    # Pip's settings for this Python must not reach the toolchain's.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
    if sys.version_info < (3, 12):  # From there on, one stable ABI serves all.
        environment["MLRT_PYTHON_HEADERS"] = sysconfig.get_path("include")
    # Pip deletes its clone, so Bazel must leave no server and no outputs for it.
    with tempfile.TemporaryDirectory(prefix="mlrt-build-") as outputs:
        bazel = ["./bazelw", "--batch", f"--output_base={outputs}"]
        target = ["--experimental_convenience_symlinks=ignore", "//tools/package:wheel"]
        path = subprocess.check_output(
            [*bazel, "run", *target, "--", os.path.abspath(wheel_directory)],
            env=environment,
            text=True,
        )
    return Path(path.strip()).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Archives the checkout's last commit."""
    path = Path(sdist_directory, f"{NAME}.tar.gz").absolute()
    with tempfile.TemporaryDirectory() as scratch:
        info = Path(scratch, "PKG-INFO")
        info.write_text(metadata())
        archive = ["git", "archive", f"--prefix={NAME}/", f"--add-file={info}"]
        subprocess.run([*archive, "-o", path, "HEAD"], check=True)
    return path.name
