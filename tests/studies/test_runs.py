"""Runs in this process, in others and on a cluster."""

import multiprocessing
import os
import socket
import threading
from dataclasses import replace

import pytest

import eidola_lite as el
from eidola_lite.collectives import Send, add_algorithm
from eidola_lite.collectives.algorithms import ALGORITHMS, BUILT_IN
from eidola_lite.profiles import Profile, Wait, Write
from eidola_lite.simulation import Result
from eidola_lite.studies.runs.workers import Workers

SWITCH = "switch:gpus=4,bandwidth=100GB/s,latency=0"


@pytest.fixture(autouse=True)
def forget_algorithms():
    yield
    for name in ALGORITHMS.keys() - BUILT_IN:
        del ALGORITHMS[name]


def test_fresh_workers_get_the_users_algorithms():
    """With a second thread, as in a notebook, workers are not forked, and so inherit nothing."""
    add_algorithm("mine", "broadcast", lambda ranks, root: [Send(r, r, r + 1, range(ranks)) for r in range(ranks - 1)])
    done = threading.Event()
    (thread := threading.Thread(target=done.wait)).start()
    try:
        sweep = el.sweep("broadcast:algorithm=mine", SWITCH, vary="workload.bytes=1MB+2MB", workers=2)
    finally:
        done.set()
        thread.join()
    assert sweep.points.makespan_s.tolist() == pytest.approx([30e-6, 60e-6])


def noisy(**options):
    sizes = "workload.bytes=1MB+4MB"
    return el.sweep("all_to_all:skew=3us,spread=0.4", "ring:gpus=4", vary=sizes, repeats=2, **options).to_dict()


def test_other_processes_give_the_same_bits():
    assert noisy(workers=2) == noisy(workers=1)
    here, there = (el.compare("all_to_all:skew=3us", [SWITCH, "ring"], workers=workers).table for workers in (1, 2))
    assert here.equals(there)


def test_a_dead_worker_costs_at_most_its_own_point(tmp_path):
    """One run kills its worker once, and another each time."""
    marker = tmp_path / "2000"

    def work(size):
        if size == 4000 or (size == 2000 and not marker.exists()):
            (tmp_path / str(size)).touch()
            os._exit(1)
        return Profile({0: [Write(1, size)]})

    sweep = el.sweep(work, "pair", vary={"size": [1000, 2000, 3000, 4000]}, workers=2)
    assert marker.exists()
    assert sweep.points.makespan_s[:3].tolist() == pytest.approx([1.01e-6, 1.02e-6, 1.03e-6])
    assert "its worker died twice" in sweep.points.reason[3]


def test_an_error_stops_the_workers():
    def call(task):
        if task:
            threading.Event().wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Workers(call, 2) as pool:
        list(pool.map([0, 1, 2]))
    assert multiprocessing.active_children() == []


def test_inputs_that_cannot_be_sent_name_the_way_out():
    lock = threading.Lock()
    with pytest.raises(el.InputError, match="With workers=1 they run in this one"):
        el.sweep(lambda n: lock.locked(), vary={"n": [1, 2]}, workers=2)


def test_if_one_run_falls_back_on_a_tolerance_all_use_it(monkeypatch):
    asked = []

    def costly_from_2_mb(work, *parts, tolerance, **options):
        asked.append(tolerance)
        result = el.simulate(work, *parts, **options)
        used = tolerance or (0.01 if result.makespan_s > 20e-6 else 0)
        return Result(replace(result.run, tolerance=used))

    monkeypatch.setattr("eidola_lite.studies.runs.options.simulate", costly_from_2_mb)
    sweep = el.sweep(lambda size: {0: [Write(1, size)]}, "pair", vary={"size": "1MB+2MB"}, workers=1)
    assert "every run found its times to a tolerance of 1%" in sweep.warnings[0]
    el.compare([{0: [Write(1, size)]} for size in ("1MB", "2MB")], "pair")
    assert asked == [None, None, 0.01, 0.01] * 2


@pytest.mark.parametrize("workers", [1, 2])
def test_a_deadlock_ends_a_comparison_and_names_the_run(workers):
    with pytest.raises(el.DeadlockError, match="stuck on pair with spin"):
        el.compare(["handoff", Profile({0: [Wait("never")]}, name="stuck")], "pair", workers=workers)


@pytest.mark.parametrize("seeds", [10**12, range(10**12)])
def test_too_many_seeds_are_refused(seeds):
    with pytest.raises(el.InputError, match="at most 1,000,000"):
        el.distribution("handoff", "pair", seeds=seeds)


def around_a_ring(blocks_in):
    return lambda ranks, root: [
        Send(step, rank, (rank + 1) % ranks, range(blocks_in(step))) for step in range(3) for rank in range(ranks)
    ]


@pytest.mark.parametrize(
    ("sends", "cause"),
    [
        (lambda ranks, root: [Send(0, 0, 1, [1])], "rank 0 never gets its data from rank 1"),
        (lambda ranks, root: [Send(0, rank, (rank + 1) % 4, range(3)) for rank in range(4)], "never gets"),
        (lambda ranks, root: [Send(n, rank, rank ^ 1 << n, [0]) for n in (0, 1) for rank in range(4)], "2 of the 3"),
        (around_a_ring(lambda step: 1), "sends 12 blocks, and relaying all of them between these ranks takes 24"),
    ],
)
def test_an_all_to_all_that_leaves_data_behind_is_refused(sends, cause):
    add_algorithm("mine", "all_to_all", sends)
    with pytest.raises(el.InputError, match=cause):
        el.simulate("all_to_all:algorithm=mine", SWITCH)


def test_an_all_to_all_may_be_relayed():
    add_algorithm("mine", "all_to_all", around_a_ring(lambda step: 3 - step))
    assert el.simulate("all_to_all:bytes=4MB,algorithm=mine", SWITCH).makespan_s == pytest.approx((3 + 2 + 1) * 10e-6)


# Dask leaves threads behind, after which workers are no longer forked. So its tests come last.


def test_dask_gives_the_same_bits():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        with distributed.Client(cluster) as client:
            assert noisy(scheduler=client) == noisy(scheduler=cluster.scheduler_address) == noisy(workers=1)
            assert [run.poll_reads for run in el.compare("handoff", "pair", ["spin", "monitor"], scheduler=client)] == [
                54,
                2,
            ]
        with pytest.raises(el.InputError, match="client is closed"):
            noisy(scheduler=client)


def test_a_greeting_that_dask_garbles_is_tried_again(monkeypatch):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "processes": False, "dashboard_address": None}
    faults = [AssertionError()]

    class Garbled(distributed.Client):
        def __init__(self, *given, **options):
            if faults:
                raise faults.pop()
            super().__init__(*given, **options)

    monkeypatch.setattr(distributed, "Client", Garbled)
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        assert noisy(scheduler=cluster.scheduler_address) == noisy(workers=1)
    assert not faults


def test_a_scheduler_that_does_not_answer_is_an_error(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("eidola_lite.studies.runs.workers.SCHEDULER_TIMEOUT_S", 0.1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(el.InputError, match="no Dask scheduler answers"):
            noisy(scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
