"""What `meson install` and a wheel put in place, and `python -m sorus`."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

import sorus
from places import BUILD, LIBRARY, ROOT, run, run_python

PROGRAM = """
#include <sorus.h>
#include <sorus_plugin.h>
#include <stdio.h>
int main(void) {
  const SorusOperation* operation;
  SorusError error;
  if (sorus_find("tree.forward", &operation, &error) != SORUS_OK) return 1;
  return printf("%s %s", sorus_version(), operation->name) < 0;
}
"""

needs_meson = pytest.mark.skipif(
    not (shutil.which("meson") and (BUILD / "meson-info").is_dir()), reason="needs a Meson build"
)


@needs_meson
def test_programs_build_against_an_installation(tmp_path):
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path)
    (description,) = tmp_path.rglob("sorus.pc")
    flags = shlex.split(run("pkg-config", "--define-prefix", "--cflags", "--libs", description))
    assert run("pkg-config", "--modversion", description).strip() == sorus.__version__
    installed = description.parent.parent

    (tmp_path / "program.c").write_text(PROGRAM)
    run("cc", "-std=c99", "-Wall", "-Werror", tmp_path / "program.c", "-o", tmp_path / "program", *flags)
    assert run(tmp_path / "program", LD_LIBRARY_PATH=str(installed)) == f"{sorus.__version__} tree.forward"
    (tmp_path / "plugin.cpp").write_text("#include <sorus/sdk.hpp>\n")
    run("c++", "-std=c++20", "-fsyntax-only", tmp_path / "plugin.cpp", *flags)

    printed = run_python("-m", "sorus", "--cflags", "--libs", SORUS_LIBRARY=str(installed / "libsorus.so"))
    includes = f"-I{installed.parent / 'include'}"
    assert shlex.split(printed) == [includes, f"-L{installed}", f"-Wl,-rpath,{installed}", "-lsorus"]


@needs_meson
def test_the_wheel_takes_the_whole_package_and_the_headers(tmp_path):
    build, staged = tmp_path / "build", tmp_path / "staged"
    options = ["-Dpython=true", "-Dtests=disabled", "-Dcuda=disabled", f"-Dcmake_prefix_path={sys.prefix}"]
    run("meson", "setup", build, ROOT, *options)
    run("meson", "install", "-C", build, "--no-rebuild", "--tags=python-runtime,devel", "--destdir", staged)

    def files_in(folder):
        return {
            str(path.relative_to(folder))
            for path in folder.rglob("*")
            if path.is_file() and path.suffix != ".pyc"
        }

    package = next(staged.rglob("py.typed")).parent
    headers = {f"include/{name}" for name in {"sorus.h", "sorus_plugin.h"} | files_in(ROOT / "lib/sdk")}
    found = {name for name in files_in(package) if not name.startswith("include/dlpack/")}
    assert found == files_in(ROOT / "bindings/python/sorus") | headers


@pytest.mark.parametrize("folder", ["lib", "lib64"])
def test_the_package_finds_the_libraries_of_its_wheel(tmp_path, folder):
    shutil.copytree(ROOT / "bindings/python", tmp_path / "lib")
    (tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / folder / ".sorus.mesonpy.libs").symlink_to(BUILD)
    setting = f"import sysconfig; sysconfig.get_path = lambda name: '{tmp_path}/lib64'"
    code = f"{setting}; import sorus; print(sorus.__file__)"
    assert run_python("-c", code, SORUS_LIBRARY="", PYTHONPATH=str(tmp_path / "lib")).startswith(
        str(tmp_path)
    )


def test_the_installation_describes_itself():
    lines = [line.split(None, 1) for line in run_python("-m", "sorus").splitlines()]
    assert lines[:2] == [["version", sorus.__version__], ["library", str(LIBRARY)]]
    assert (Path(lines[2][1].split(", ")[0]) / "sorus.h").is_file()
    assert ["plugin", f"tree: {LIBRARY.with_name('libsorus_tree.so')}"] in lines
    assert [text.split(": ")[0] for label, text in lines if label == "device"] == list(sorus.devices())


def test_it_says_why_a_gpu_or_a_plugin_is_missing(tmp_path):
    for name in ("libsorus.so", "libsorus-python.so"):
        shutil.copy(LIBRARY.with_name(name), tmp_path)
    (tmp_path / "libsorus_empty.so").touch()
    printed = run_python("-m", "sorus", SORUS_LIBRARY=str(tmp_path / "libsorus.so"))
    assert "no GPU   the cuda plugin is not loaded" in printed
    assert f"{tmp_path / 'libsorus_empty.so'} did not load: " in printed
    assert "\nno GPU   " in run_python("-m", "sorus", CUDA_VISIBLE_DEVICES="")
