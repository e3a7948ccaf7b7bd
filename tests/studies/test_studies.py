import pytest

import eidola_lite as el
from eidola_lite.profiles import Compute, Idle, Profile, Wait, Write


def test_what_if_on_the_worked_example():
    table = el.what_if(el.simulate("handoff", "pair", "monitor")).set_index("change")
    expected = {"twice the bandwidth": 5, "half the latency": 0.5, "twice the compute": 7.5}
    expected |= {"twice the memory bandwidth": 0, "ideal synchronization": 0.45}
    assert (table.saved_s * 1e6).to_dict() == pytest.approx(expected)


def test_what_if_says_what_would_bind_once_the_host_does_not():
    """The host takes 90 us of 100."""
    table = el.what_if(el.simulate(Profile({0: [Idle("90us"), Compute("10us")]}), "pair")).set_index("change")
    assert table.saved_s[["twice the host's speed", "no host time"]].tolist() == pytest.approx([45e-6, 90e-6])
    assert "compute would bind next, with 100% of the 10 us that remain" in table.note["no host time"]


def test_the_explanation_names_term_link_and_laggard():
    """GPU 0 waits until GPU 2 sends, and receives for 10 us. GPUs 1 and 2 send for 5 and 10."""
    work = Profile({0: [Wait("in", 2)], 1: [Write(0, "500kB", "in")], 2: [Compute("90us"), Write(0, "1MB", "in")]})
    text = el.simulate(work, "switch:gpus=3,bandwidth=100GB/s,latency=0", "ideal").explain()
    for fact in ("100 us", "compute", "90%", "from switch to GPU 0", "waited most for GPU 2", "8.333 us of it exposed"):
        assert fact in text


@pytest.mark.parametrize("sync", ["spin", "monitor:yield_slot=true", "backoff"])
@pytest.mark.parametrize(
    "spec", ["gemv_allreduce:m=640,workgroups=4,skew=5us,jitter=0.2", "all_to_all:bytes=1MB,spread=0.5,skew=3us"]
)
def test_an_isolated_gpu_keeps_its_timeline(spec, sync):
    work = el.load_profile(spec).alongside(el.workloads.traffic("uniform", duration="10us"))
    full = el.simulate(work, "ring:gpus=5,bandwidth=20GB/s", sync, seed=3, expand=True)
    alone = el.simulate(el.isolate(full, gpu=2), full.topology, sync)
    columns = ["start_s", "end_s", "poll_reads"]
    assert (
        alone.phases.query("gpu == 2")[columns].to_numpy().tolist()
        == full.phases.query("gpu == 2")[columns].to_numpy().tolist()
    )
    assert set(alone.phases.query("gpu != 2").op) == {"write"}


def test_policies_are_compared_on_the_same_noise():
    spin, monitor = el.compare("gemv_allreduce:m=512,workgroups=4,skew=20us", "mi210", ["spin", "monitor"], seed=5)
    assert spin.workgroups.start_s.equals(monitor.workgroups.start_s)


def test_compare_says_when_only_expanding_lets_policies_differ():
    whole, expanded = (el.compare("all_reduce", "dgx-a100", ["spin", "monitor"], expand=each) for each in (False, True))
    assert whole[0].makespan_s == whole[1].makespan_s
    assert "could not differ" in whole.notes[0]
    assert expanded[0].makespan_s != expanded[1].makespan_s
    assert not expanded.notes


def test_a_distribution_of_uniform_skew():
    seeds = el.distribution(Profile({0: [Compute("1us")]}).with_noise(skew="100us"), "pair", seeds=200)
    assert (seeds.median_s, seeds.p99_s) == pytest.approx((51e-6, 100e-6), abs=8e-6)
    assert seeds.gpus.spread_s[0] == seeds.spread_s > 95e-6
