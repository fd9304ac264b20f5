"""Writes a wheel of the Python package, with the libraries that it needs."""

import shutil
import tempfile
from pathlib import Path

from wheel.wheelfile import WheelFile

from tools.package.bundle import Bundle, output_folder
from tools.package.pip_backend import PROJECT, metadata

SOURCES = Path("api/python/mlrt")


def install(root: Path, name: str, tag: str) -> None:
    package, info = root / "mlrt", root / f"{name}.dist-info"
    ignore = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(SOURCES, package, ignore=ignore, copy_function=shutil.copyfile)
    module = "_native.abi3.so" if "abi3" in tag else "_native.so"
    binaries = {SOURCES / "_native.so": package / module}
    bundle = Bundle(binaries)
    bundle.install(binaries, root / "mlrt.libs")
    bundle.copy_licenses(info / "licenses", {"nanobind"})
    (info / "METADATA").write_text(metadata())
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: mlrt\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )


def main() -> None:
    name = f"mlrt-{PROJECT['version']}"
    tag = Path("../mlrt_python/wheel_tag").read_text() + "-linux_x86_64"
    path = output_folder(__doc__) / f"{name}-{tag}.whl"
    with tempfile.TemporaryDirectory() as scratch:
        install(Path(scratch), name, tag)
        with WheelFile(path, "w") as wheel:
            wheel.write_files(scratch)
    print(path)


if __name__ == "__main__":
    main()
