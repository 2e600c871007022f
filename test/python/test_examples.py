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


def test_bare_ctypes():
    assert run_python(ROOT / "examples/python/bare_ctypes.py").strip() == "y = [[30.]]"


def test_the_manual(torch):
    page = (ROOT / "docs/python.md").read_text()
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", page, re.DOTALL))
    parsed = doctest.DocTestParser().get_doctest(examples, {}, "python.md", None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(parsed)
    assert (failed, attempted) == (0, page.count(">>> "))


def test_the_benchmark_checks_and_reports_its_rows(torch, tmp_path):
    report = tmp_path / "rows.json"
    options = ["--device=cpu", "--no-peers", "--seconds=0.01", f"--json={report}"]
    run_python(ROOT / "test/bench/hinge.py", "letter-step", *options, SHAPE_SEED="1")
    rows = json.loads(report.read_text())["rows"]
    assert [(row["name"], row["failure"]) for row in rows] == [
        ("tree:letter-step forward", None),
        ("tree:letter-step backward", None),
    ]


def test_the_sort_benchmark_checks_reports_and_plots(torch, tmp_path):
    plot = tmp_path / "lengths.svg"
    options = ["--device=cpu", "--divisor=1024", "--seconds=0", f"--plot={plot}"]
    printed = run_python(ROOT / "test/bench/sort.py", "table", "lengths", "spreads", *options, SHAPE_SEED="1")
    assert len(re.findall(r"x  (holds|short)$", printed, re.MULTILINE)) == 15
    assert plot.read_text().count("<polyline") == 2
