"""examples/plugin builds against an installation alone, and every binding can then call it."""

import re
import shutil

import numpy as np
import pytest

import sorus
from places import BUILD, ROOT, Place, fetch, run, run_python

EXAMPLE = ROOT / "examples/plugin"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Builds a copy of the example, with these options, against headers that were installed beside it."""
    if not (BUILD / "build.ninja").is_file():
        pytest.skip("the library is not in a Meson build folder")
    work = tmp_path_factory.mktemp("plugin")
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", work / "root")
    (description,) = work.rglob("sorus.pc")
    description.write_text(re.sub("(?m)^prefix=", f"prefix={work}/root", description.read_text()))
    shutil.copytree(EXAMPLE, work / "source")

    def with_options(*options):
        folder = tmp_path_factory.mktemp("build")
        run(
            "meson",
            "setup",
            folder,
            work / "source",
            "-Dwerror=true",
            f"-Dpkg_config_path={description.parent}",
            *options,
        )
        run("meson", "compile", "-C", folder)
        return folder

    return with_options


@pytest.fixture(scope="module")
def built(build):
    return build()


def test_c_calls_it(built):
    assert run(built / "call", SORUS_PLUGIN_PATH=str(built)) == "101 202 20 40\n"


def test_python_calls_it(built):
    printed = run_python(EXAMPLE / "call.py", SORUS_PLUGIN_PATH=str(built))
    assert printed == "[[101. 202.]\n [ 20.  40.]]\n"


def test_julia_calls_it(built):
    if not shutil.which("julia"):
        pytest.skip("no Julia")
    options = "--startup-file=no", f"--project={ROOT / 'bindings/julia'}"
    assert (
        run("julia", *options, EXAMPLE / "call.jl", SORUS_PLUGIN_PATH=str(built))
        == "[101.0 20.0; 202.0 40.0]\n"
    )


def test_it_builds_without_nvcc(build):
    folder = build("-Dcuda=disabled")
    assert run(folder / "call", SORUS_PLUGIN_PATH=str(folder)) == "101 202 20 40\n"


def test_it_exports_one_symbol_and_has_its_own_runtime(built):
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", built / "libsorus_bag.so")
    assert symbols.split() == ["sorus_plugin"]
    assert "libstdc++" not in run("readelf", "--dynamic", built / "libsorus_bag.so")


def test_the_fault_suite_covers_it_unasked(built, device):
    program = BUILD / "test/test_faults"
    options = f"--device={device}", "--reduced", "-ts=properties,memory,sizes,graphs", "-sc=bag.*"
    assert (
        int(re.search(r"(\d+) passed.*\n.*SUCCESS", run(program, *options, SORUS_PLUGIN_PATH=str(built)))[1])
        > 100
    )


def test_its_sums_and_errors(built, device):
    sorus.load_plugin(built / "libsorus_bag.so")
    random, place = np.random.default_rng(0), Place(f"sorus-{device}")
    table, bags = random.integers(-9, 9, (50, 33)).astype(np.float16), random.integers(50, size=(700, 5))
    assert (fetch(sorus.call("bag.sum", *place.send_all([table, bags]))) == table[bags].sum(1)).all()
    bags[600, 3] = 50
    with pytest.raises(
        IndexError, match=r"bag.sum: bags\[600, 3\]: expected an index from 0 to 49, found 50"
    ):
        sorus.call("bag.sum", *place.send_all([table, bags]))
