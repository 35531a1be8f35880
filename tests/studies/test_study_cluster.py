import faulthandler
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest
import toy
from study_jobs import QUICK, same_pictures, statuses, write_jobs

import anyview
from anyview.studies.cluster import connection
from anyview.studies.cluster.seats import Seat, divide

RAY_SECONDS = 600

# The first worker to take a third step kills itself, just after its checkpoint has gone home.
MODEL = """
import os, signal
import torch
from anyview.api import driver
from layers import network

class Mortal(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network, self.home = network(seed=1), os.getpid()

    def __setstate__(self, state):
        super().__setstate__(state)
        if os.getpid() != self.home and driver.CHECKPOINT_SECONDS:
            driver.CHECKPOINT_SECONDS, descend = 0, driver.descend

            def logged(surrogate, tasks):
                if tasks[0].record.steps == 2 and first_to_create({log!r} + ".death"):
                    os.kill(os.getpid(), signal.SIGKILL)
                descend(surrogate, tasks)
                with open({log!r}, "a") as log:
                    print(os.getpid(), os.getppid(), torch.get_num_threads(), file=log)

            driver.descend = logged

    def forward(self, images):
        return self.network(images)

def first_to_create(path):
    try:
        open(path, "x").close()
    except FileExistsError:
        return False
    return True
"""


def test_workers_follow_the_gpus_and_share_the_processors():
    nodes = {"head": {"CPU": 4}, "a": {"CPU": 16, "GPU": 2}, "b": {"CPU": 8, "GPU": 1}}
    assert divide(nodes, None, None) == [Seat("a", 8, 1), Seat("b", 8, 1), Seat("a", 8, 1)]
    assert divide(nodes, None, "cpu") == [Seat("head", 4, 0), Seat("a", 16, 0), Seat("b", 8, 0)]
    assert divide({"a": nodes["a"]}, 3, None) == [Seat("a", 5, 0.5)] * 3
    with pytest.raises(anyview.InputError, match="no node has a GPU"):
        divide({"head": nodes["head"]}, None, "cuda")


def test_an_address_with_no_cluster_is_refused_at_once(tmp_path):
    pytest.importorskip("ray")
    with socket.socket() as ours:
        ours.bind((connection.LOOPBACK, 0))
        address = f"{connection.LOOPBACK}:{ours.getsockname()[1]}"
        with pytest.raises(anyview.InputError, match=f"--ray {address} cannot be reached"):
            anyview.study(write_jobs(tmp_path, "0.png,1"), ray=address, out=tmp_path, **QUICK)


@pytest.fixture
def ray_home(monkeypatch):
    pytest.importorskip("ray")
    # Ray's socket paths must be short, which pytest's own folders are not.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for name in "HOME", "RAY_TMPDIR", "TMPDIR":
            monkeypatch.setenv(name, scratch)
        for name in "PYTHONPATH", "RAY_ADDRESS", "RAY_REDIS_ADDRESS":
            monkeypatch.delenv(name, raising=False)
        # Ray can wait for ever, in C, where no signal handler runs. Its processes end with ours.
        faulthandler.dump_traceback_later(RAY_SECONDS, exit=True, file=sys.__stderr__)
        yield scratch
        faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def two_nodes(ray_home, monkeypatch):
    monkeypatch.chdir(ray_home)
    with connection.loopback_only():
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for _ in range(2):
                cluster.add_node(
                    node_ip_address=connection.LOOPBACK,
                    include_dashboard=False,
                    resources=connection.NO_PROBED_RESOURCES,
                )
            yield cluster
        finally:
            cluster.shutdown()


def test_a_private_ray_stays_on_loopback_and_is_stopped(ray_home):
    with connection.connected(None, cpus=1) as ray:
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == [connection.LOOPBACK]
        processes = dict(ray._private.worker._global_node.all_processes)
        assert "dashboard" not in processes
    assert all(info.process.poll() is not None for infos in processes.values() for info in infos)


def test_two_nodes_with_no_files_survive_a_killed_worker(two_nodes, tmp_path, monkeypatch):
    assert "dashboard" not in two_nodes.head_node.all_processes  # it would probe cloud metadata
    assert two_nodes.address.startswith(connection.LOOPBACK)
    monkeypatch.chdir(tmp_path)  # the workers are elsewhere, so these paths mean nothing to them
    jobs = write_jobs(Path(), "0.png,cat", "1.png,2", "solid.obj,3", "2.png,4")
    log, own = tmp_path / "steps", tmp_path / "own"
    own.mkdir()
    shutil.copy(toy.__file__, own / "layers.py")
    (own / "model.py").write_text(MODEL.format(log=str(log)))
    (own / "names.txt").write_text("ant\ncat\ndog\neel\nfox\ngnu\n")
    options = QUICK | {"model": f"{own / 'model.py'}:Mortal", "labels": own / "names.txt"}
    here = anyview.study(jobs, out="here", **options)

    def remove_model(now):
        shutil.rmtree(own, ignore_errors=True)

    there = anyview.study(
        jobs, out="there", ray=two_nodes.address, progress=remove_model, **options
    )
    assert statuses(there) == ["done"] * 4, [row["message"] for row in there.rows]
    assert same_pictures(here, there)
    assert there.tables == here.tables
    assert (tmp_path / "steps.death").exists()
    steps = [line.split() for line in log.read_text().splitlines()]
    assert len(steps) == 4 * QUICK["max_views"] // 2  # none was taken twice
    assert len({worker for worker, _, _ in steps}) <= 3
    assert {threads for _, _, threads in steps} == {"1"}
    assert not list(there.folder.rglob("checkpoint.pt"))
