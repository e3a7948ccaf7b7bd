"""The critical path's labels by hand, and the terms against what a better machine really saves."""

import itertools

import pytest

import eidola_lite as el
from eidola_lite.accelerators import Custom
from eidola_lite.profiles import Collective, Compute, Fence, Idle, Kernel, Launch, Profile, Read, Wait, Write

TOY = Custom("Toy", peak_flops=4e12, memory_bandwidth=4e11, compute_units=4, launch_cost="2us", read_latency="400ns")
SWITCH = el.topology.switch(4, "100GB/s", "500ns", accelerator=TOY)


def run(gpus, sync="ideal"):
    return el.simulate(Profile(gpus), SWITCH, sync)


def terms(gpus, sync="ideal"):
    return {term: round(time * 1e6, 4) for term, time in run(gpus, sync).breakdown_s.items() if time}


def ring(tag=None):
    return Collective("all_reduce", "4MB", algorithm="ring", tag=tag)


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        ({0: [Kernel([[Compute("3us")]])]}, {"launch": 2, "compute": 3}),
        ({0: [Idle("1us"), Launch(), Compute("3us", at="5us")]}, {"idle": 5, "compute": 3}),
        ({0: [Compute(flops=4e7, bytes="1MB"), Compute(flops=4e6, bytes="2MB")]}, {"compute": 10, "memory": 5}),
        # Sides that tie share the blame, and one at 90% of the other takes a quarter.
        ({0: [Compute(flops=4e7, bytes="4MB")]}, {"compute": 5, "memory": 5}),
        ({0: [Compute(flops=4e7, bytes="3.6MB")]}, {"compute": 7.5, "memory": 2.5}),
        # So do chains: a write of 9 + 1 us, beside compute of 5, 9, 10 and 20 us.
        ({0: [Write(1, "900kB"), Compute("5us")]}, {"bandwidth": 9, "latency": 1}),
        ({0: [Write(1, "900kB"), Compute("9us")]}, {"bandwidth": 6.75, "latency": 0.75, "compute": 2.5}),
        (
            {0: [Write(1, "900kB", "go")], 1: [Compute("10us"), Wait("go")]},
            {"bandwidth": 4.5, "latency": 0.5, "compute": 5},
        ),
        ({0: [Write(1, "900kB", "go")], 1: [Compute("20us"), Wait("go")]}, {"compute": 20}),
        (
            {
                0: {
                    "a": [Compute("1us", id="go"), Compute("10us"), Idle(0, after="b")],
                    "b": [Idle("9us", after="go", id="b")],
                }
            },
            {"compute": 1 + 7.5, "idle": 2.5},
        ),
        ({0: [Read(1, "1MB")]}, {"latency": 2, "bandwidth": 10}),
        ({0: [Write(1, "1MB"), Write(1, "2MB"), Fence()]}, {"bandwidth": 30, "latency": 1}),
        # What a piece of work does to itself is no contention ...
        ({0: [Kernel([[Compute(bytes="1MB")]] * 4)]}, {"launch": 2, "memory": 10}),
        ({0: [Kernel([[Compute("3us")]] * 8)]}, {"launch": 2, "compute": 6}),
        ({0: [Write([1, 2, 3], "1MB")]}, {"bandwidth": 30, "latency": 1}),
        ({gpu: [Kernel([[Write(0, "1MB")]])] for gpu in (1, 2)}, {"launch": 2, "bandwidth": 20, "latency": 1}),
        ({gpu: [Collective("all_to_all", "4MB")] for gpu in range(4)}, {"bandwidth": 30, "latency": 1}),
        ({gpu: [ring()] for gpu in range(4)}, {"bandwidth": 6 * 10, "latency": 6 * 1}),
        # ... and what other work does to it is.
        ({gpu: [Write(0, "1MB")] for gpu in (1, 2)}, {"bandwidth": 10, "contention": 10, "latency": 1}),
        ({0: {"a": [Compute(bytes="4MB")], "b": [Compute(bytes="2MB")]}}, {"memory": 10, "contention": 5}),
        (
            {0: {"a": [Kernel([[Compute(bytes="4MB")]], launch_cost=0)], "b": [Compute(bytes="2MB")]}},
            {"memory": 10, "contention": 5},
        ),
        (
            {gpu: {"a": [ring("a")], "b": [ring("b")]} for gpu in range(4)},
            {"bandwidth": 60, "contention": 60, "latency": 6},
        ),
    ],
)
def test_the_terms(gpus, expected):
    assert terms(gpus) == expected


def test_only_the_time_after_a_landing_is_sync():
    """The flag lands at 11 us. The read of 11.2 us is the first to see it, and is back at 11.6."""
    gpus = {0: [Write(1, "1MB", "go")], 1: [Wait("go")]}
    assert terms(gpus, "spin") == {"bandwidth": 10, "latency": 1, "sync": 0.6}


def test_a_broadcast_follows_its_root_and_not_its_last_rank():
    call = Collective("broadcast", "1MB", [0, 1, 2], "direct", root=0)
    gpus = {0: [Compute("5us", name="root"), call], 1: [call], 2: [Compute("8us", name="late"), call]}
    assert run(gpus).critical_path.what.tolist()[0] == "root"


def test_an_expanded_collective_has_the_terms_of_the_whole_one():
    whole, expanded = (
        el.simulate("all_gather:bytes=256MiB", "dgx-a100", "ideal", expand=each) for each in (False, True)
    )
    assert expanded.breakdown_s == pytest.approx(whole.breakdown_s, abs=0.002 * whole.makespan_s)
    assert (expanded.breakdown_s["compute"], expanded.breakdown_s["contention"], expanded.gpus.compute_s.sum()) == (
        0,
        0,
        0,
    )


def test_a_late_start_is_no_part_of_the_roofline():
    """Each link carries 1.5 MB twice, at 450 GB/s."""
    result = el.simulate("all_reduce:bytes=1MB,skew=50us,repeat=2", "switch:gpus=4")
    assert result.roofline_s == pytest.approx(3e6 / 450e9)


def test_where_the_time_went():
    """GPU 1 waits 12 us for GPU 0 to send, and 11 for the data."""
    result = run({0: [Launch(), Compute("10us"), Write(1, "1MB", "go")], 1: [Wait("go"), Compute("5us")]})
    assert (result.gpu_time.set_index("gpu") * 1e6).round(6).to_dict("index") == {
        0: {"computing_s": 10, "communicating_s": 11, "waiting_s": 0, "launching_s": 2, "idle_s": 5},
        1: {"computing_s": 5, "communicating_s": 11, "waiting_s": 12, "launching_s": 0, "idle_s": 0},
    }


def test_gpus_that_take_turns_are_a_bubble():
    chain = {gpu: [Wait("go"), Compute("100us"), Write((gpu + 1) % 4, 0, "go")] for gpu in range(4)}
    chain[0] = chain[0][1:]
    assert "bubble: the GPUs take turns, and each is busy for only 25% of the time" in run(chain).explain()
    assert "bubble" not in run({0: [Compute("100us")], 1: [Compute("1us")], 2: [Compute("1us")]}).explain()


@pytest.mark.parametrize(("beside", "hidden"), [(Compute("30us"), "30 us"), (Idle("100us"), "none")])
def test_only_compute_hides_communication(beside, hidden):
    said = run({gpu: {"talk": [ring()], "other": [beside]} for gpu in range(4)}).explain()
    assert "under way for 66 us" in said
    assert f"{hidden} hidden" in said


@pytest.mark.parametrize(("phase", "words"), [(Idle("9us"), "the host"), (Idle(0, at="9us"), "a late start")])
def test_idle_time_is_called_by_its_cause(phase, words):
    said = run({0: [phase, Compute("1us")]}).explain()
    assert f"The leading term is {words}, with 90%" in said
    assert "idle" not in said


CHANGES = {
    "bandwidth": "twice the bandwidth",
    "latency": "half the latency",
    "compute": "twice the compute",
    "memory": "twice the memory bandwidth",
    "sync": "ideal synchronization",
}
FASTER_WORKGROUPS = "twice a workgroup's store and load rate"
MACHINES = ["dgx-h100", "mi300x", "dgx-a100:nodes=2", "torus:shape=4x2"]
STEP = "transformer_step:model=llama3-8b,vocabulary=1024"
WORKLOADS = [
    *(
        f"{kind}:bytes={size}"
        for kind in ("all_reduce", "all_gather", "all_to_all")
        for size in ("8KiB", "4MiB", "1GiB")
    ),
    *(
        "broadcast:bytes=64MiB",
        "all_reduce:bytes=1MiB,algorithm=tree",
        "ping_pong:trips=4",
        "ping_pong:bytes=1MiB,trips=2",
    ),
    *(
        "gemv_allreduce:workgroups=1,m=256",
        "flag_allreduce:bytes=4KiB",
        "traffic:pattern=incast,duration=5us,bytes=1MB",
    ),
    *(
        f"{STEP},layers=1,tensor=8,sequence=512",
        f"{STEP},layers=2,pipeline=2,microbatches=2",
        f"{STEP},layers=1,sequence=128",
    ),
]


def leads_as_it_saves(work, machine):
    """No what-if shortens a launch or a late start, so they are left aside. A lead by contention is a miss."""
    result = el.simulate(work, machine)
    leading = max([*CHANGES, "contention"], key=result.breakdown_s.get)
    saved = el.what_if(result).set_index("change").saved_s
    saved[CHANGES["bandwidth"]] = max(saved[CHANGES["bandwidth"]], saved.get(FASTER_WORKGROUPS, 0))
    return leading in CHANGES and saved[CHANGES[leading]] >= 0.8 * saved.max()


def test_one_workgroups_stores_are_limited_by_its_own_rate_and_not_by_compute():
    """A workgroup of an H100 stores 16.3 GB/s, so a megabyte takes it 61.3 us, and half that at twice the rate."""
    result = el.simulate(Profile({0: [Kernel([[Write(1, "1MB")]])]}), "dgx-h100")
    assert "The leading term is bandwidth (a workgroup's store rate, not a link)" in result.explain()
    table = el.what_if(result).set_index("change")
    assert table.saved_s["twice the compute"] == 0
    assert table.saved_s[FASTER_WORKGROUPS] == pytest.approx(61.3e-6 / 2, rel=0.01)
    assert table.note["twice the bandwidth"] == "The limit is a workgroup's store rate, not a link."


def test_the_leading_term_is_the_one_whose_what_if_saves_most():
    cases = list(itertools.product(WORKLOADS, map(el.load_topology, MACHINES)))
    misses = [case for case in cases if not leads_as_it_saves(*case)]
    assert len(misses) <= 0.05 * len(cases), misses
