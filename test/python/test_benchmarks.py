"""The benchmarks run, on tiny sizes."""

import json
import re

import pytest

from places import ROOT, run_python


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


def test_the_sparse_benchmark_checks_and_reports(torch):
    pytest.importorskip("scipy")
    options = ["table", "scaling", "--device=cpu", "--divisor=512", "--seconds=0"]
    printed = run_python(ROOT / "test/bench/sparse.py", *options, SHAPE_SEED="1")
    assert len(re.findall(r"x  (holds|short)", printed)) == 14 + 11


def test_the_sweep_checks_every_operation(torch):
    options = ["--device=cpu", "--count=1", "--largest=1e-4", "--seconds=0", "--julia="]
    printed = run_python(ROOT / "test/bench/sweep.py", *options)
    listed = run_python("-c", "import sorus; print(*sorus.operations())")
    assert set(re.findall(r"^([\w.]+)#0 ", printed, re.MULTILINE)) == set(listed.split())
