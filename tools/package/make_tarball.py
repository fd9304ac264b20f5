"""Writes a relocatable tarball of the tools, the libraries and their headers."""

import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from tools.package.bundle import LIBRARIES, PREFIX, Bundle, output_folder, tool
from tools.package.pip_backend import PROJECT

HERE = Path("tools/package")


def abseil_sonames() -> list[str]:
    """The C++ API has Abseil's types in it, so its hosts link to Abseil too."""
    return [
        tool("patchelf", "--print-soname", library).strip()
        for library in sorted(LIBRARIES.glob("libabsl_*.so"))
        if not re.search("test|mock|matchers", library.name)
    ]


def write_template(name: str, target: Path, **values: str) -> None:
    values |= {"VERSION": PROJECT["version"], "DESCRIPTION": PROJECT["description"]}
    text = (HERE / f"{name}.in").read_text()
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(re.sub(r"@(\w+)@", lambda match: values[match[1]], text))


def install(root: Path) -> None:
    lib, include = root / "lib", root / "include/mlrt"
    binaries = {path: root / "bin" / path.name for path in Path("tools").glob("mlrt-*")}
    binaries |= {path: lib / path.name for path in HERE.glob("lib*.so.1")}
    abseil = abseil_sonames()
    bundle = Bundle(binaries, public=abseil)
    bundle.install(binaries, lib / "mlrt")
    bundle.copy_licenses(root / "share/mlrt/licenses", {"cli11"})
    # A linker script, so that one name gives a host the parts that it uses.
    (lib / "mlrt/libmlrt_abseil.so").write_text(
        f"INPUT(AS_NEEDED({' '.join(abseil)}))\n"
    )

    shutil.copytree(
        "api",
        include,
        ignore=shutil.ignore_patterns("*.py"),
        copy_function=shutil.copyfile,
    )
    shutil.copytree(PREFIX / "include/absl", include / "abseil/absl")

    for name, other in [("mlrt", "mlrt_compiler"), ("mlrt_compiler", "mlrt")]:
        (lib / f"lib{name}.so").symlink_to(f"lib{name}.so.1")
        for template, suffix in [("mlrt.pc", ""), ("mlrt_c.pc", "_c")]:
            target = lib / f"pkgconfig/{name}{suffix}.pc"
            write_template(template, target, NAME=name, OTHER=other)
    for name in ["mlrt-config.cmake", "mlrt-config-version.cmake"]:
        write_template(name, lib / "cmake/mlrt" / name)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    mode = 0o755 if member.mode & 0o100 else 0o644
    return member.replace(uid=0, gid=0, uname="", gname="", mode=mode, deep=False)


def main() -> None:
    name = f"mlrt-{PROJECT['version']}-linux-x86_64"
    tarball = output_folder(__doc__) / f"{name}.tar.gz"
    with tempfile.TemporaryDirectory() as scratch:
        install(Path(scratch))
        with tarfile.open(tarball, "w:gz", compresslevel=6) as archive:
            archive.add(scratch, name, filter=without_owner)
    print(tarball)


if __name__ == "__main__":
    main()
