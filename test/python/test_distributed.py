"""Training in several processes, which talk over the loopback interface."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from layers import torch
from places import ROOT, run_python

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}


def test_two_ranks_match_one_process(device, tmp_path):
    import ddp_rank

    def run(rank):
        run_python(ddp_rank.__file__, tmp_path, str(rank), device, **LOOPBACK)
        return torch.load(tmp_path / f"{rank}.pt", weights_only=True)

    expected = [ddp_rank.trained(*each, device) for each in ddp_rank.CASES]
    with ThreadPoolExecutor(ddp_rank.RANKS) as pool:
        for found in pool.map(run, range(ddp_rank.RANKS)):
            torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("options", [[], ["--sparse"]], ids=["dense", "sparse"])
def test_the_torchrun_example_learns(options, device):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ranks = 2 if device == "cpu" else min(2, torch.cuda.device_count())
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    example = [ROOT / "examples/python/distributed.py", f"--device={device}", "--steps=100", *options]
    printed = run_python(*torchrun, *address, *example, **LOOPBACK)
    assert float(re.search(rf"Accuracy ([\d.]+)% with {ranks} ranks", printed)[1]) >= 95
