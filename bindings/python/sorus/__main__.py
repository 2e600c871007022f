"""Describes this installation of Sorus, or prints the flags that build a C program or a plugin against it."""

import argparse
import shlex
from collections.abc import Iterator
from ctypes import c_int32
from pathlib import Path

from . import Error, __version__, devices, num_threads, plugins
from ._abi import CUDA
from ._errors import checked
from ._library import library, library_path


def _header_folders() -> list[Path]:
    """That of a wheel or of `meson install`, or else those of a checkout."""
    package = Path(__file__).resolve().parent
    checkout = package.parent.parent.parent
    layouts = (
        [package / "include"],
        [library_path.parent.parent / "include"],
        [checkout / "capi", checkout / "lib" / "sdk"],
    )
    return next((folders for folders in layouts if (folders[0] / "sorus.h").is_file()), [])


def _why_no_gpu() -> str | None:
    count = c_int32()
    try:
        checked(library.sorus_device_count, CUDA, count)
    except Error as error:
        return str(error)
    return None if count.value else "the driver finds none"


def _description() -> Iterator[tuple[str, object]]:
    yield "version", __version__
    yield "library", library_path
    yield "headers", ", ".join(map(str, _header_folders())) or "not found"
    for plugin in plugins():
        failure = f"{plugin.path} did not load: {plugin.failure}"
        yield "plugin", failure if plugin.failure else f"{plugin.name}: {plugin.path}"
    for name, device in devices().items():
        major, minor = divmod(device.compute_capability, 10)
        detail = f"{num_threads()} threads" if name == "cpu" else f"compute capability {major}.{minor}"
        yield "device", f"{name}: {device.name}, {device.memory_bytes / 2**30:.0f} GiB, {detail}"
    if reason := _why_no_gpu():
        yield "no GPU", reason


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sorus", description=__doc__)
    parser.add_argument("--cflags", action="store_true", help="print the flags that find the headers")
    parser.add_argument("--libs", action="store_true", help="print the flags that link the library")
    options = parser.parse_args()

    flags = []
    if options.cflags:
        flags += [f"-I{folder}" for folder in _header_folders()] or parser.error("the headers are missing")
    if options.libs:
        flags += [f"-L{library_path.parent}", f"-Wl,-rpath,{library_path.parent}", "-lsorus"]
    print(shlex.join(flags) or "\n".join(f"{label:8} {value}" for label, value in _description()))


if __name__ == "__main__":
    main()
