"""The examples, the manual and the benchmarks run."""

import doctest
import json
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


@pytest.mark.parametrize("name", ["python.md", "pytorch.md"])
def test_the_manual(torch, name):
    page = (ROOT / "docs" / name).read_text()
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", page, re.DOTALL))
    parsed = doctest.DocTestParser().get_doctest(examples, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(parsed)
    assert (failed, attempted) == (0, page.count(">>> "))


def test_the_benchmark_checks_and_reports_its_rows(torch, tmp_path):
    report = tmp_path / "rows.json"
    options = ["--device=cpu", "--no-peers", "--seconds=0.01", f"--json={report}"]
    run_python(ROOT / "test/bench/hinge.py", "letter-step", *options, SHAPE_SEED="1")
    rows = json.loads(report.read_text())["rows"]
    assert [row["failure"] for row in rows] == [None] * 13
    peerless = [row["name"].removeprefix("tree:letter-step ") for row in rows if row["peer"] is None]
    assert peerless == ["forward", "backward", "fused forward", "fused backward", "sparse backward"]


def test_the_sort_benchmark_checks_reports_and_plots(torch, tmp_path):
    plot = tmp_path / "lengths.svg"
    options = ["--device=cpu", "--divisor=1024", "--seconds=0", f"--plot={plot}"]
    printed = run_python(ROOT / "test/bench/sort.py", "table", "lengths", "spreads", *options, SHAPE_SEED="1")
    assert len(re.findall(r"x  (holds|short)$", printed, re.MULTILINE)) == 15
    assert plot.read_text().count("<polyline") == 2


def test_the_points_benchmark_checks_and_reports(torch):
    options = ["--device=cpu", "--no-peers", "--shapes=large", "--divisor=1024", "--seconds=0"]
    printed = run_python(ROOT / "test/bench/points.py", "table", *options, SHAPE_SEED="1")
    assert len(re.findall(r"(holds|no peer)$", printed, re.MULTILINE)) == 6
