"""Sorus in a process that runs long, forks and ends untidily."""

import json
from pathlib import Path

import pytest

from places import marked, run_python, torch_for


@pytest.fixture(params=marked(["numpy-cpu", "sorus-cpu", "torch-cuda", "sorus-cuda"]))
def live(request):
    if request.param == "torch-cuda":
        torch_for("cuda")
    return lambda life: run_python(Path(__file__).with_name("long_life.py"), life, request.param)


def test_100000_mixed_calls_leave_memory_flat(live):
    growth = json.loads(live("many_calls"))
    # Each kind of call is made 5,000 times, and the smallest block of the heap has 32 bytes.
    assert growth["objects"] < 500, growth
    assert growth["heap"] < 80_000, growth
    assert growth["resident"] < 2**21, growth
    assert (growth["used"], growth["reserved"]) == (0, 0), growth


def test_children_forked_during_calls_work_and_so_does_their_parent(live):
    assert live("forks").split() == ["0"] * 9


def test_a_process_may_end_during_calls_and_with_tensors_alive(live):
    assert live("abrupt_exit") == "done\n"
