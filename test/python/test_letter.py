"""examples/python/letter.py, on made-up rows."""

import random
import re
import runpy
import sys

import numpy as np
import pytest

from layers import torch
from places import ROOT, run_python

EXAMPLE = ROOT / "examples/python/letter.py"
HEADER = "letter," + ",".join(f"x{index}" for index in range(16))


def made_up_rows(count=400):
    """Each of four letters raises a feature of its own."""
    draw = random.Random(0).randrange
    labels = [draw(4) for _ in range(count)]
    return [["ABCZ"[label], *(str(draw(4) + 10 * (at == label)) for at in range(16))] for label in labels]


ROWS = made_up_rows()
LINES = [",".join(row) for row in ROWS]


@pytest.fixture
def letter():
    return runpy.run_path(str(EXAMPLE))


def written(folder, lines, ending="\n"):
    path = folder / "letter.csv"
    path.write_bytes(ending.join(lines).encode())
    return path


@pytest.mark.parametrize(
    ("lines", "ending"),
    [
        pytest.param(LINES, "\n", id="as UCI has it"),
        pytest.param([HEADER, *LINES, ""], "\n", id="header"),
        pytest.param(["\ufeff" + LINES[0], *LINES[1:], ",,,", ""], "\r\n", id="spreadsheet"),
        pytest.param(["Letters, 1991", "", HEADER, *LINES], "\n", id="title"),
        pytest.param([";".join(f'"{field}"' for field in row) for row in ROWS], "\n", id="quoted"),
        pytest.param(["\t".join([*row[1:], row[0]]) for row in ROWS], "\n", id="letter last"),
    ],
)
def test_the_file_is_read_as_people_save_it(letter, tmp_path, lines, ending):
    features, labels = letter["read"](written(tmp_path, lines, ending))
    assert features.tolist() == [[*map(float, row[1:])] for row in ROWS]
    assert labels.tolist() == [ord(row[0]) - ord("A") for row in ROWS]


@pytest.mark.parametrize("line", [1, 9])
@pytest.mark.parametrize("bad", [LINES[0][:-2], LINES[0] + ",3", "?" + LINES[0][1:], LINES[0][:-1] + "nan"])
def test_a_bad_row_is_named(letter, tmp_path, bad, line):
    with pytest.raises(ValueError, match=f"line {line}: expected a letter and 16 numbers"):
        letter["read"](written(tmp_path, [*LINES[: line - 1], bad, *LINES[line:]]))


@pytest.mark.parametrize("options", [[], ["--ferns", "--validate"]])
def test_it_learns(letter, tmp_path, device, options, monkeypatch, capsys):
    arguments = [str(written(tmp_path, LINES)), "--epochs=12", f"--device={device}", *options]
    monkeypatch.setattr(sys, "argv", ["letter.py", *arguments])
    letter["main"]()
    printed = capsys.readouterr().out
    assert printed.startswith("256 rows to train on and 64" if options else "320 rows to train on and 80")
    losses = [*map(float, re.findall(r"loss ([\d.]+)", printed))]
    assert losses[-1] < losses[0] / 10
    assert float(re.search(r"error ([\d.]+)%", printed)[1]) < 5


def test_without_a_path_scikit_learn_fetches_the_set(letter, tmp_path, monkeypatch):
    def fetch_openml(*, data_id, return_X_y, as_frame, parser):
        assert (data_id, return_X_y, as_frame) == (6, True, False)
        return np.array([row[1:] for row in ROWS], float), np.array([row[0] for row in ROWS], object)

    monkeypatch.setattr(pytest.importorskip("sklearn.datasets"), "fetch_openml", fetch_openml)
    torch.testing.assert_close(letter["fetch"](), letter["read"](written(tmp_path, LINES)))


def test_a_failed_fetch_is_explained(letter, monkeypatch):
    def fetch_openml(**keywords):
        raise OSError("no network")

    monkeypatch.setattr(pytest.importorskip("sklearn.datasets"), "fetch_openml", fetch_openml)
    monkeypatch.setattr(sys, "argv", ["letter.py"])
    with pytest.raises(SystemExit, match="No CSV was named, and the fetch failed: no network"):
        letter["main"]()


def test_the_benchmarks_peer_trains_like_sorus(tmp_path):
    arguments = [written(tmp_path, LINES), "--device=cpu", "--epochs=1"]
    printed = run_python(ROOT / "test/bench/letter_epoch.py", *arguments, TORCHDYNAMO_DISABLE="1")
    ours, peers, _ = map(float, re.findall(r"first loss ([\d.]+)", printed))
    assert ours == pytest.approx(peers, abs=0.002)
