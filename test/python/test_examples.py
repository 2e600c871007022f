"""The Python examples run."""

import re

import pytest

from places import ROOT, run_python


def test_the_demo_learns_the_digits(device):
    pytest.importorskip("sklearn")
    name = "cpu" if device == "cpu" else "cuda:0"
    printed = run_python(ROOT / "examples/python/demo.py", "--device", name)
    assert float(re.search(rf"Accuracy ([\d.]+)% in [\d.]+ s on {name}", printed)[1]) >= 97


def test_deep_trees_learn_from_sparse_gradients(torch, device):
    options = [ROOT / "examples/python/deep_trees.py", "--device", device, "--trees=8"]
    printed = run_python(*options, "--steps=400")
    assert "depth 20" in printed
    assert float(re.search(r"Accuracy ([\d.]+)%", printed)[1]) >= 90
    assert len(re.findall(r"depth [12]0: [\d.]+ us a step", run_python(*options, "--steps=5", "--time"))) == 2


def test_the_network_finds_the_parts_of_chairs(torch, device, tmp_path):
    picture = tmp_path / "chairs.svg"
    options = ["--device", device, "--steps=100", f"--picture={picture}"]
    printed = run_python(ROOT / "examples/python/segment.py", *options)
    assert float(re.search(r"Accuracy ([\d.]+)%", printed)[1]) >= 80  # the largest part is about 35%
    assert picture.read_text().count("h0") == 4 * 1024


def test_bare_ctypes():
    assert run_python(ROOT / "examples/python/bare_ctypes.py").strip() == "y = [[30.]]"
