"""The flag-based kernels: their traffic and their times by hand, on round figures."""

import math

import pytest
from pytest import approx

import eidola_lite as el
from eidola_lite.files.disk import bundled
from eidola_lite.profiles import Profile
from eidola_lite.workloads.kernels.allreduce import flag_allreduce_phases

FREE = dict.fromkeys(["issue", "signal", "fence", "grid_sync", "copy_start"], 0)
UNLIMITED = {"efficiency": 1, "copy_efficiency": 1, "workgroup_stores": "1e6GB/s", "workgroup_loads": "1e6GB/s"}


def switch(gpus=4, **figures):
    """100 GB/s and 1 us from GPU to GPU. Memory is so fast that only its latency of 400 ns counts."""
    card = el.accelerators.H100(memory_bandwidth="1e9GB/s", read_latency="400ns", launch_cost="2us")
    plain = el.load_topology(f"switch:gpus={gpus},bandwidth=100GB/s,latency=0.5us").with_accelerators(card)
    return plain.with_device(
        {"like": "hopper", "graph_launch": 0.5, "l2_latency": "100ns"} | FREE | UNLIMITED | figures
    )


def time_us(work, machine):
    return el.simulate(work, machine, "ideal").makespan_s * 1e6


def sent(work, machine):
    """Bytes by sender and receiver."""
    return el.simulate(work, machine, "ideal").writes.groupby(["src", "dst"]).bytes.sum()


def test_a_round_trip_is_two_of_issue_flight_signal_and_poll():
    result = el.simulate("ping_pong:trips=3", switch(issue="200ns", signal="300ns"))
    assert result.metrics == approx({"round_trip_s": 2 * (200 + 1000 + 300 + 150) * 1e-9})


def test_data_is_fenced_within_a_node_and_only_ordered_between_nodes():
    near = el.simulate("ping_pong:bytes=100kB,peer=3", switch(fence="500ns"), "ideal")
    assert near.metrics["round_trip_s"] == approx(2 * (1 + 1 + 1 + 0.5 + 1) * 1e-6, rel=1e-3)
    assert set(near.gpus.gpu) == {0, 3}
    apart = el.load_topology("dgx-h100:nodes=2,gpus_per_node=1").with_device(FREE | UNLIMITED)  # 50 GB/s, 2.8 us
    far = el.simulate("ping_pong:bytes=100kB", apart, "ideal")
    assert far.metrics["round_trip_s"] == approx(2 * (2 + 2.8) * 1e-6, rel=1e-3)


@pytest.mark.parametrize(
    ("design", "shots", "expected_us"),
    [
        ("push", 1, 1 + 0.4 + 3 * 4 + 1),  # launch, load, three copies over one link, flight
        ("push", 2, 1 + 0.4 + 2 * (3 * 1 + 1)),
        ("pull", 1, 1 + 1 + (2.4 + 3 * 4) + 1),  # launch, barrier, loads, barrier
        ("pull", 2, 1 + 1 + (2.4 + 3 * 1) + 1 + 3 * (2.4 + 1)),
    ],
)
def test_an_all_reduce_of_400_kb_by_hand(design, shots, expected_us):
    work = el.workloads.flag_allreduce("400kB", design, shots)
    assert time_us(work, switch()) == approx(expected_us, rel=0.005)


@pytest.mark.parametrize(
    ("design", "gpus", "last_of_one_shot"),
    [("pull", 4, 512 * 1024 - 16), ("pull", 8, 256 * 1024 - 16), ("push", 8, 1024 * 1024)],
)
def test_the_size_chooses_the_shots_as_in_the_real_kernels(design, gpus, last_of_one_shot):
    def built(size, shots=None):
        return el.workloads.flag_allreduce(size, design, shots).build(switch(gpus)).gpus[0]

    assert built(last_of_one_shot) == built(last_of_one_shot, 1)
    assert built(last_of_one_shot + 16) == built(last_of_one_shot + 16, 2)


@pytest.mark.parametrize("design", ["push", "pull"])
@pytest.mark.parametrize("size", [8192, 2**19])
def test_a_call_as_a_streams_phases_is_close_to_the_kernel(design, size):
    group = tuple(range(4))
    few = Profile({rank: flag_allreduce_phases(group, rank, size, "call", design=design) for rank in group})
    kernel = el.workloads.flag_allreduce(size, design, gpus=4)
    assert el.simulate(few, "dgx-h100").makespan_s == approx(el.simulate(kernel, "dgx-h100").makespan_s, rel=0.1)


@pytest.mark.parametrize(("step", "token_bytes"), [("dispatch", 7168 + 56 * 4 + 16), ("combine", 2 * 7168 + 16)])
def test_low_latency_sends_a_copy_for_each_expert(step, token_bytes):
    pairs = sent(f"moe_exchange:step={step},tokens=32,workgroups=4", switch())
    assert pairs.tolist() == [32 * 8 // 4 * token_bytes + 8] * 12


def test_low_latency_by_hand():
    copies_us = 3 * 64 * 7408 / 100e3
    expected = 2 + 0.4 + 3 + copies_us + 2 + 1 + 3  # launch, load, sync, data, fence, flag, sync
    assert time_us("moe_exchange:tokens=32,workgroups=8", switch(grid_sync="3us")) == approx(expected, rel=1e-3)


def test_a_popular_gpu_gets_more_tokens_and_returns_more():
    there, back = (sent(f"moe_exchange:step={step},expert_skew=1", switch()) for step in ("dispatch", "combine"))
    assert there[1, 0] / there[1, 2] == approx(3, rel=1e-3)  # a half of all picks, against a sixth
    assert back[0, 1] / back[2, 1] == approx(3, rel=1e-3)


def test_throughput_sends_a_token_once_to_each_node_and_each_gpu():
    def chance(experts):
        return 1 - math.comb(256 - experts, 8) / math.comb(256, 8)

    pairs = sent("moe_exchange:mode=throughput,tokens=1000,workgroups=2", "dgx-h100:nodes=2,gpus_per_node=4")[0]
    local = 2 * 1000 * chance(32) * 7408  # its own tokens, and those from the other end of its rail
    assert pairs.to_dict() == approx({1: local, 2: local, 3: local, 4: 1000 * chance(128) * 7408}, rel=1e-5)


def test_a_token_reaches_few_nodes():
    pairs = sent(
        "moe_exchange:mode=throughput,tokens=100,workgroups=1,nodes_per_token=1", "dgx-h100:nodes=4,gpus_per_node=1"
    )
    assert pairs.tolist() == [25 * 7408 + 8] * 12  # and a count


def test_a_few_tokens_in_the_throughput_mode_pay_for_their_counts_and_for_one_warps_sum():
    def few_us(step="dispatch", **keys):
        return time_us(f"moe_exchange:mode=throughput,step={step},tokens=1,workgroups=1", switch(**keys))

    assert few_us(grid_sync="3us") - few_us(grid_sync="1us") == approx(3 * 2)  # twice for the counts, once to send
    phases = el.simulate("moe_exchange:mode=throughput,step=combine,tokens=1,workgroups=1", "dgx-h100").phases
    summing = phases[phases.name == "add up"].iloc[0]
    assert summing.end_s - summing.start_s == approx(2 * 348e-9 * (2 * 7168 + 16) / 512)


def test_few_workgroups_set_the_pace_of_the_throughput_mode():
    few, more = (
        time_us(f"moe_exchange:mode=throughput,workgroups={n}", switch(workgroup_stores="5GB/s")) for n in (2, 8)
    )
    assert few / more == approx(4, rel=0.005)


@pytest.mark.parametrize(("k", "shard_us", "expected_us"), [(1000, 20, 2 + 4 * 40), (4000, 80, None)])
def test_a_product_hides_its_gather(k, shard_us, expected_us):
    def run(flops_per_s):
        card = el.accelerators.H100(
            memory_bandwidth="1e9GB/s", fp16_flops=flops_per_s, bf16_flops=flops_per_s, launch_cost="2us"
        )
        work = el.workloads.allgather_gemm(4000, 1320, k, tile=100, efficiency="peak")
        return time_us(work, switch().with_accelerators(card))

    if expected_us:  # each shard's product takes 40 us, so all three copies come in time
        assert run(2 * 1000 * 1320 * k / 40e-6) == approx(expected_us)
    else:  # each takes 10 us, and the last follows the third copy
        assert run(2 * 1000 * 1320 * k / 10e-6) == approx(3 * shard_us + 2 * 2 + 1 + 10)


def test_a_reduce_scatter_sends_each_part_once_and_adds_all_four():
    result = el.simulate("gemm_reducescatter:m=1024,n=512,k=256,workgroups=4", switch())
    part = 1024 * 512 * 2 // 4
    assert result.writes.groupby(["src", "dst"]).bytes.sum().tolist() == [part] * 12
    assert result.phases.query("gpu == 0 and name == 'reduce'").bytes.sum() == approx((4 + 1) * part)


SMALL = [
    "ping_pong:trips=1",
    "flag_allreduce:bytes=2kB",
    "flag_allreduce:bytes=2kB,design=pull,shots=2",
    "moe_exchange:workgroups=2",
    "moe_exchange:mode=throughput,step=combine,workgroups=1",
    "gemv_allreduce:m=256,workgroups=1",
    "allgather_gemm:m=256,n=128",
    "gemm_reducescatter:m=256,n=128",
    "gemm_alltoall:m=256,n=128",
    "embedding_alltoall:batch=16,tables=1,workgroups=2",
]


@pytest.mark.parametrize("preset", bundled("topologies"))
def test_every_preset_runs_every_kernel(preset):
    machine = el.load_topology(preset)
    for spec in SMALL:
        result = el.simulate(f"{spec},gpus={min(len(machine.gpus), 4)}", machine)
        assert result.makespan_s > result.roofline_s > 0


@pytest.mark.parametrize("spec", SMALL[1:])
@pytest.mark.parametrize("group", ["3", "0+1+9", "9+0+8+1"])
def test_any_group_will_do(spec, group):
    result = el.simulate(f"{spec},group={group}", "dgx-a100:nodes=2")
    assert sorted(result.gpus.gpu) == sorted(map(int, group.split("+")))


@pytest.mark.parametrize("name", ["allgather_gemm", "gemm_reducescatter", "gemm_alltoall"])
@pytest.mark.parametrize("order", ["remote_first", "in_order"])
def test_late_eidolons_hold_a_live_gpu_up_by_their_delay(name, order):
    late, later = (time_us(f"{name}:m=1024,n=512,order={order},live=1,delay={ms}ms", switch()) for ms in (1, 2))
    assert later - late == approx(1000)


@pytest.mark.parametrize("workgroups", [4, 104])
def test_eidolons_keep_the_pace_of_a_live_gpu_with_as_many_workgroups(workgroups):
    on_time, late = (time_us(f"gemv_allreduce:workgroups={workgroups},live=0,delay={us}us", "mi210") for us in (0, 50))
    assert 50 - 0.02 * on_time - 2 < late - on_time <= 50  # only a live GPU pays to issue its writes


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("ping_pong:peer=0", "peer must be one of"),
        ("ping_pong:peer=9", "peer must be one of"),
        ("ping_pong:gpus=1", "needs two GPUs"),
        ("flag_allreduce:shots=3", "shots"),
        ("flag_allreduce:design=shove", "push"),
        ("moe_exchange:experts=4", "only 4 experts"),
        ("moe_exchange:expert_skew=4", "at most 3"),
        ("allgather_gemm:delay=1us", "needs live"),
    ],
)
def test_a_bad_setting_says_why(spec, cause):
    with pytest.raises(el.InputError, match=cause):
        el.simulate(spec, "mi210")
