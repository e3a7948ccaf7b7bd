"""What comparisons, sweeps and what-ifs say: in the workload's terms, and only what the runs can show."""

from dataclasses import dataclass

import pytest

import eidola_lite as el
from eidola_lite.profiles import Compute, Idle, Profile, Write
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.roles import checked_roles
from eidola_lite.studies.summary import summary_of

LINK = "switch:gpus=4,bandwidth=100GB/s,latency=0"
RING = "switch:gpus=8,bandwidth=100GB/s,latency=1us"


@dataclass
class Tokens:
    count: int

    def __call__(self, outcome):
        return {"tokens": self.count, "tokens_per_s_per_gpu": self.count / outcome.makespan_s}


def step(tokens=1):
    """3 us, and 1 us for each token."""
    return Profile(
        ProfileData(checked_roles({0: [Compute((3 + tokens) * 1e-6)]}), f"{tokens} tokens", metrics=Tokens(tokens))
    )


def test_a_comparison_is_labelled_by_what_differs():
    runs = el.compare([f"all_reduce:bytes=8MB,algorithm={name}" for name in ("ring", "direct")], RING)
    summary = summary_of(runs)
    assert runs.names == ["algorithm=ring", "algorithm=direct"]
    assert summary.heading == f"all_reduce:bytes=8MB on {RING}"
    assert runs.table.speed_up.tolist() == pytest.approx([1, 168 / 144])
    assert "flag reads" not in [column.title for column in summary.columns]
    assert "flag reads" in repr(el.compare("handoff", "pair", ["spin", "monitor"]))


def test_objects_are_labelled_by_their_arguments():
    works = [el.workloads.all_reduce("1MB", algorithm=name) for name in ("ring", "tree")]
    assert el.compare(works, RING).names == ["algorithm=ring", "algorithm=tree"]


def test_a_shorter_run_of_fewer_tokens_is_not_called_faster():
    runs = el.compare([step(5), step(1)], "pair")
    assert runs.table.speed_up.tolist() == pytest.approx([1, (1 / 4) / (5 / 8)])
    assert "different amounts of work (1 to 5 tokens)" in runs.notes[0]
    assert summary_of(runs).columns[1].title == "tokens/s per GPU"


def test_a_speed_up_is_against_a_run_of_the_same_work():
    runs = el.compare(["all_reduce:bytes=8MB", "all_reduce:bytes=16MB"], [LINK, f"{LINK},bandwidth_scale=2"])
    assert runs.table.speed_up.tolist() == pytest.approx([1, 2, 1, 2])
    assert "different amounts of work" in runs.notes[0]


def test_a_sweep_leads_with_the_metrics_and_says_that_the_work_differs():
    sweep = el.sweep(step, "pair", vary={"tokens": [1, 5]}, workers=1)
    assert sweep.points.tokens_per_s_per_gpu.tolist() == pytest.approx([1 / 4e-6, 5 / 8e-6])
    assert "different amounts of work" in sweep.explain()
    assert "the best is tokens=5 (625,000)" in sweep.explain()


def test_alternatives_compete_for_the_same_tokens():
    changes = {"few": {"tokens": 1}, "many": {"tokens": 5}}
    sweep = el.sweep(step, "pair", vary="topology.latency_scale=1+2", alternatives=changes, workers=1)
    assert set(sweep.points.leader) == {"many"}
    assert sweep.points.many_gain.tolist() == pytest.approx([1 - (8 / 5) / 4] * 2)


def test_a_limit_on_a_metric():
    # n / (3 + n) tokens a microsecond reach 0.8 at n = 12.
    limit = el.find_limit(
        step, "pair", vary={"tokens": "1..64"}, metric="tokens_per_s_per_gpu", target=799_999, workers=1
    )
    assert (limit.bound, limit.value) == ("least", 12)
    with pytest.raises(el.InputError, match="Did you mean tokens_per_s_per_gpu"):
        el.sweep(step, "pair", vary={"tokens": [1, 2]}, metric="tokens_per_gpu", workers=1)


def test_a_relative_limit_in_the_unit_that_was_typed():
    # 28 us + 14 MB / rate: 168 us at 800 Gb/s, and a quarter more at 14 MB / 182 us = 615.4 Gb/s.
    limit = el.find_limit(
        "all_reduce:bytes=8MB", RING, vary="topology.bandwidth=100Gb/s..800Gb/s", target="25%", workers=1
    )
    assert 14e6 / 182e-6 <= limit.value <= 1.02 * 14e6 / 182e-6
    assert "Gb/s: it takes" in limit.explain()
    assert "from 100 Gb/s to 800 Gb/s" in repr(limit)


@pytest.mark.parametrize(
    ("work", "machine", "vary", "why"),
    [
        ("all_reduce", "dgx-h100", "network_bandwidth=25GB/s+50GB/s", "has no network"),
        ("all_reduce:gpus=8", "dgx-h100:nodes=2", "network_bandwidth=25GB/s+50GB/s", "stays inside nodes"),
        ("all_reduce:gpus=8", "fat_tree", "oversubscription=1+64", "no traffic reaches a spine"),
    ],
)
def test_links_that_no_byte_crosses_get_no_verdict(work, machine, vary, why):
    within = vary.partition("=")[2].replace("+", "..")
    sweep = el.sweep(work, machine, vary=f"topology.{vary}", predict="bandwidth", within=within, workers=1)
    assert sweep.verdict is None
    assert "No byte crossed" in sweep.explain()
    assert why in sweep.evidence["reason"]


def test_links_that_are_used_but_hidden_get_their_verdict():
    work = Profile({0: [Write(1, "1MB"), Compute("1ms")]})
    sweep = el.sweep(work, LINK, vary="topology.bandwidth_scale=1+2", predict="compute", within="1..2", workers=1)
    assert (sweep.verdict, sweep.points.makespan_s.nunique()) == ("confirmed", 1)


def test_unused_links_in_an_alternative_a_limit_a_comparison_and_a_what_if():
    work, cheaper = "all_reduce:gpus=8", {"cheaper": {"topology.oversubscription": 8}}
    assert "links that cheaper changes" in repr(
        el.sweep(work, "fat_tree", vary="workload.bytes=1MB+2MB", alternatives=cheaper, workers=1)
    )
    limit = el.find_limit(work, "fat_tree", vary="topology.oversubscription=1..64", target="5%", workers=1)
    assert "no traffic reaches a spine" in limit.explain()
    assert "no traffic reaches a spine" in el.compare(work, ["fat_tree", "fat_tree:oversubscription=8"]).notes[0]
    assert "No byte crosses" in el.what_if(el.simulate(step(), "pair")).note[0]


def test_the_host_binds_and_then_compute_would():
    table = el.what_if(el.simulate(Profile({0: [Idle("30us"), Compute("10us")]}), "pair")).set_index("change")
    assert table.saved_s[["twice the host's speed", "no host time"]].tolist() == pytest.approx([15e-6, 30e-6])
    assert "compute would bind next" in table.note["no host time"]


def test_a_noisy_sweep_has_one_crossover():
    def noisy(size, seed):
        return {"fixed": 8 + 3 * (-1) ** seed, "growing": size}

    for within, found in (("1..4", "takes_over_at"), ("1..64", "intervals")):
        sweep = el.sweep(
            noisy, vary={"size": [1.0, 4, 6, 16, 64]}, predict="growing", within=within, repeats=6, workers=1
        )
        assert sweep.crossovers["at"].tolist() == [8]
        assert sweep.evidence[found] in (8, [[8, 64]])


def test_a_range_from_zero_blames_the_zero():
    with pytest.raises(el.InputError, match="cannot start at 0"):
        el.sweep("all_reduce", RING, vary="workload.bytes=0..1MiB")


def writer(size, to=1):
    return Profile({0: [Write(to, size)]}, name=size)


def test_each_job_has_its_own_end_and_slowdown():
    # Two share GPU 0's link until the smaller is done, at 20 us. The third has links of its own.
    work = writer("1MB").alongside(writer("3MB")).alongside(Profile({2: [Write(3, "500kB")]}))
    jobs = el.jobs(el.simulate(work, LINK))
    assert (jobs.end_s * 1e6).tolist() == pytest.approx([20, 40, 5])
    assert jobs.slowdown.tolist() == pytest.approx([2, 4 / 3, 1])
    assert el.compare(writer("1MB"), LINK, alongside=writer("3MB")).table.job1_slowdown[0] == pytest.approx(2)
    assert el.jobs(el.simulate(writer("1MB"), LINK)).empty


def test_a_job_keeps_its_own_metrics_beside_a_longer_one():
    result = el.simulate(step(1).alongside(Profile({1: [Compute("1ms")]})), "pair")
    assert result.metrics["tokens_per_s_per_gpu"] == pytest.approx(1 / 4e-6)


@pytest.mark.parametrize("expand", [False, True])
def test_a_job_that_needs_another_has_no_time_alone(expand):
    waiter = Profile({0: [el.profiles.Wait("go")]}).then(el.workloads.all_reduce("1MB"))
    jobs = el.jobs(el.simulate(waiter.alongside(Profile({1: [Write(0, 8, "go", at="5us")]})), LINK, expand=expand))
    assert jobs.alone_s.isna().tolist() == [True, False]
    assert jobs.end_s[0] > 5e-6 + 15e-6


def test_the_warm_up_is_left_out_beside_other_work():
    other = Profile({0: [Compute("200us")]})
    sweep = el.sweep("all_reduce:repeat=4", RING, vary={"workload.bytes": ["8MB"]}, alongside=other, workers=1)
    assert (sweep.points.warmup_s[0], sweep.points.bandwidth_s[0]) == pytest.approx((168e-6, 3 * 140e-6))


def test_a_long_answer_is_ranked_by_all_its_tokens_and_not_by_those_played():
    serving = "llm_inference:layers=1,hidden=1024,heads=8,vocabulary=1000,prompt=4096,output=1000"
    slow, fast = runs = el.compare(serving, ["1xA100", "1xH100"])
    assert runs.table.speed_up[1] == pytest.approx(slow.metrics["total_s"] / fast.metrics["total_s"])
    assert "mostly from memory" in runs.explain()  # the thousand later tokens read weights
