"""Who held a run up and what that cost: by hand, and against the same run without the fault."""

import pickle

import networkx as nx
import numpy as np
import pytest
import synthetic_files
from pytest import approx
from validate_culprits import KINDS, WORTH_FINDING, draw, outcome_of

import eidola_lite as el
from eidola_lite.profiles import Collective, Compute, Fence, Idle, Kernel, Launch, Profile, Read, Wait, Write
from eidola_lite.results.culprits.outliers import Scatter, outliers

SWITCH = "switch:gpus=4,bandwidth=100GB/s,latency=0"
BARRIER = Collective("barrier")
STEP = "transformer_step:model=llama3-8b,vocabulary=1024"


def named(work, machine=SWITCH, **options):
    """Each culprit's microseconds."""
    table = el.simulate(work, machine, "ideal", **options).culprits
    return {
        gpu if gpu >= 0 else link: approx(cost_s * 1e6, abs=0.01)
        for gpu, link, cost_s in zip(table.gpu, table.link, table.cost_s)
    }


def meeting_after(*microseconds):
    return {gpu: [Compute(f"{time}us"), BARRIER] for gpu, time in enumerate(microseconds)}


@pytest.mark.parametrize("fold", [True, False])
@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ((10, 10, 10, 10), {}),
        ((10, 10, 15, 10), {2: 5}),
        ((10, 15, 10, 15), {1: 2.5, 3: 2.5}),  # each hides the other, so they share
        ((10, 16, 10, 13), {1: 4, 3: 2}),  # 6 us, as 6 to 3
        ((5, 10, 10, 10), {}),  # a quick GPU makes no other slow
        ((5, 10, 10, 12), {3: 2}),
        ((9, 10, 11, 12), {}),  # even scatter
    ],
)
def test_a_gpu_costs_what_it_takes_beyond_its_peers(times, expected, fold):
    assert named(meeting_after(*times), fold=fold) == expected


def test_a_slow_gpu_costs_only_what_its_slack_does_not_absorb():
    """GPU 3 has other work, which ends at 12 us. So of GPU 2's extra 5 us, 3 count."""
    assert named(meeting_after(10, 10, 15) | {3: [Compute("6us"), Compute("6us"), BARRIER]}) == {2: 3}
    assert named(meeting_after(10, 10, 15) | {3: [Compute("8us"), Compute("8us"), BARRIER]}) == {}


def test_what_had_ended_in_time_still_bounds_the_saving():
    """GPU 2's last 10 us may not start before its other stream has ended, at 13 us."""
    gpus = {gpu: {"main": [Compute("10us"), Idle("10us")]} for gpu in range(2)}
    gpus[2] = {"main": [Compute("15us"), Idle("10us", after="copy")], "other": [Launch("13us", id="copy")]}
    assert named(gpus) == {2: 2}


def test_one_slow_phase_among_many_costs_its_whole_excess():
    gpus = {gpu: [Compute("10us"), BARRIER] * 8 for gpu in range(4)}
    gpus[1][4] = Compute("30us")
    assert named(gpus) == {1: 20}


def test_lateness_is_traced_through_those_that_pass_it_on():
    """Two chains of two GPUs, in which the second reads and fences before it ends."""
    first = {gpu: [Compute("30us" if gpu else "10us"), Write(gpu + 2, "1MB", "go")] for gpu in (0, 1)}
    second = {gpu: [Wait("go"), Read(gpu - 2, "1MB"), Write(gpu - 2, "1MB"), Fence()] for gpu in (2, 3)}
    assert named(first | second) == {1: 20}


def test_a_slow_gpus_workgroups_cost_each_of_their_waves():
    slots = el.load_topology(SWITCH).accelerator().compute_units
    work = Profile({gpu: [Kernel([[Compute("10us")]] * 2 * slots), BARRIER] for gpu in range(4)})
    slow, sound = (el.simulate(each, SWITCH).makespan_s for each in (work.with_noise(stragglers="2@1.5"), work))
    assert named(work.with_noise(stragglers="2@1.5")) == {2: (slow - sound) * 1e6}


@pytest.mark.parametrize(
    ("late", "words"), [(Idle("7us"), "lost 7 us more to its host"), (Idle(0, at="7us"), "started 7 us later")]
)
def test_a_gpu_may_be_late_without_being_slow(late, words):
    gpus = meeting_after(10, 10, 10, 10)
    gpus[3].insert(0, late)
    assert named(gpus) == {3: 7}
    assert f"The culprit is GPU 3, which {words} than its peers. That cost 7 us" in el.simulate(gpus, SWITCH).explain()


def test_a_link_of_a_users_own_graph_is_compared_with_its_peers():
    """The megabyte takes 40 us, and not 10."""
    rates = {gpu: "25GB/s" if gpu == 2 else "100GB/s" for gpu in range(4)}
    star = nx.Graph([(gpu, "hub", {"bandwidth": rate, "latency": 0}) for gpu, rate in rates.items()])
    assert named({2: [Write(0, "1MB")]}, star) == {"2-hub": 30}
    assert named({1: [Write(0, "1MB")]}, star) == {}
    assert "the link 2-hub, which had 25% of its peers' bandwidth" in el.simulate({2: [Write(0, 1e6)]}, star).explain()


@pytest.mark.parametrize(("fault", "cost"), [("slow_links=0-1@0.5@2us..6us", 2), ("cut_links=0-1@2us..6us", 4)])
def test_a_link_that_fails_for_a_time_costs_that_time(fault, cost):
    assert named({0: [Write(1, "1MB")]}, f"pair:{fault}") == {"0-1": cost}


@pytest.mark.parametrize(
    ("work", "machine", "link"),
    [
        ("all_reduce:bytes=256MB", "dgx-h100:nodes=2", "3-rail3.0"),  # the library turns to another algorithm
        ("all_gather", "dgx1-v100", "0-3"),  # a board with thick and thin links
        ("reduce:root=5", "mi300x", "2-6"),
        ("all_to_all:spread=0.5", "dgx-a100:nodes=2", "3-rail3.0"),
        ("all_reduce:algorithm=tree", "ring:gpus=8", "2-3"),
    ],
)
def test_a_slow_link_costs_a_collective_what_mending_it_saves(work, machine, link):
    slow = el.simulate(work, el.load_topology(machine, slow_links=f"{link}@0.3"))
    assert slow.culprits.link.tolist() == [link]
    assert slow.culprits.cost_s[0] == approx(slow.makespan_s - el.simulate(work, machine).makespan_s, rel=0.15)


@pytest.mark.parametrize(
    ("work", "machine"),
    [
        (f"{STEP},layers=8,pipeline=8,tensor=1,jitter=0.1", "dgx-h100"),
        ("transformer_step:layers=7,pipeline=4,tensor=2,microbatches=4", "dgx-h100"),  # uneven stages
        ("transformer_step:layers=5,pipeline=4,tensor=1,tokens=128", "dgx-h100"),  # the optimizer leads
        ("all_reduce:skew=50us", "dgx-h100"),
        ("all_to_all", "dgx1-v100"),
        ("all_to_all", "mi250x-slingshot"),
        ("all_to_all", "dgx-h100:nodes=3,nodes_per_leaf=2,spines=2"),  # one leaf is half full
        ("handoff", "pair"),
    ],
)
def test_a_healthy_run_names_nobody(work, machine):
    result = el.simulate(work, machine)
    assert list(result.culprits.columns) == ["gpu", "link", "cost_s"]
    assert result.culprits.empty
    assert "culprit" not in result.explain()


@pytest.mark.parametrize("gpus", [3, 8, 64])
def test_even_noise_rarely_has_an_outlier(gpus):
    draws = np.random.default_rng(0).normal(0, 0.1, (200, gpus))
    assert sum(outliers(each, np.ones(gpus), Scatter(), np.inf).any() for each in draws) <= 1


def test_a_whole_stage_is_compared_with_the_other_stages():
    step = f"{STEP},layers=4,pipeline=2,tensor=4,microbatches=4"
    slow = el.simulate(f"{step},stragglers=0..3@1.2", "dgx-h100")
    assert slow.culprits.gpu.tolist() == [0, 1, 2, 3]
    assert slow.culprits.cost_s.sum() == approx(slow.makespan_s - el.simulate(step, "dgx-h100").makespan_s, rel=0.1)
    assert "The culprits are GPUs 0 to 3" in slow.explain()


def test_the_slow_rank_of_a_trace_is_found_also_in_a_loaded_result(tmp_path, monkeypatch):
    compute = synthetic_files.Rank.compute

    def slowed(rank, name, duration_us):
        compute(rank, name, duration_us * (1.3 if rank.rank == 2 else 1))

    monkeypatch.setattr(synthetic_files.Rank, "compute", slowed)
    monkeypatch.setattr(synthetic_files, "FOLDER", tmp_path)
    synthetic_files.main()
    result = el.simulate(tmp_path / "synthetic_ddp", "dgx-a100")
    assert result.culprits.gpu.tolist() == [2]
    healthy = el.simulate("synthetic_ddp", "dgx-a100")
    assert healthy.culprits.empty
    assert result.culprits.cost_s[0] == approx(result.makespan_s - healthy.makespan_s, rel=0.1)
    assert [row["gpu"] for row in result.to_dict()["culprits"]] == [2]
    result.save(tmp_path / "run.eidola")
    assert el.load_result(tmp_path / "run.eidola").culprits.equals(result.culprits)


def test_planted_faults_are_named_first_at_about_their_cost():
    random = np.random.default_rng(1)
    outcomes = [outcome_of(draw(kind, number % 2 == 0, random)) for number, kind in enumerate(KINDS)]
    assert not any(each.false_alarms for each in outcomes)
    dear = [each for each in outcomes if each.true_cost > WORTH_FINDING]
    assert len(dear) >= 3
    for outcome in dear:
        assert outcome.is_first
        assert outcome.named_cost == approx(outcome.true_cost, rel=0.25)


def test_a_transfer_that_a_late_rank_exposes_is_waiting():
    """The ring's 60 us hide behind 100 us of compute, unless GPU 0 joins 100 us late. Its own still hides them."""

    def streams(gpu):
        ring = Collective("all_reduce", "4MB", algorithm="ring", after="ready")
        return {"main": [Compute("10us" if gpu else "110us", id="ready"), Compute("100us")], "beside": [ring]}

    time = el.simulate({gpu: streams(gpu) for gpu in range(4)}, SWITCH).gpu_time
    assert time.communicating_s.tolist() == [0] * 4
    assert time.waiting_s.tolist() == approx([0, 60e-6, 60e-6, 60e-6])


def test_a_slow_gpu_adds_no_exposed_communication_under_fsdp():
    step = f"{STEP},layers=3,tensor=1,sharding=parameters"
    healthy, slow = (el.simulate(step + fault, "dgx-h100:nodes=2") for fault in ("", ",stragglers=3@1.5"))
    added_s = slow.metrics["exposed_data_s"] - healthy.metrics["exposed_data_s"]
    assert added_s < 0.05 * (slow.makespan_s - healthy.makespan_s)


NOISE = {"skew": "5us", "jitter": 0.1, "stragglers": "1..2@1.5"}
ROWS = {"skew": "without the skew", "jitter": "without the jitter", "stragglers": "without the slow GPU"}


@pytest.mark.parametrize(
    "work", ["gemv_allreduce:m=64,k=64,workgroups=1,repeat=2", Profile(meeting_after(10, 10, 10, 10))]
)
def test_what_if_leaves_out_each_noise_and_keeps_the_other_draws(work):
    table = el.what_if(el.simulate(el.load_profile(work, **NOISE), SWITCH, seed=3)).set_index("change")
    for key, row in ROWS.items():
        others = {name: value for name, value in NOISE.items() if name != key}
        assert table.makespan_s[row] == el.simulate(el.load_profile(work, **others), SWITCH, seed=3).makespan_s
    assert not el.what_if(el.simulate(work, SWITCH)).change.str.startswith("without").any()


@pytest.mark.parametrize("window", ["", "@0us..100us"])
def test_what_if_mends_the_links_also_of_a_loaded_result(window, tmp_path):
    faults = {"slow_links": f"2-3@0.1{window}", "cut_links": f"0-1{window}"}
    work = "gemv_allreduce:m=64,k=64,workgroups=1,stragglers=1@2"
    result = el.simulate(work, el.load_topology("ring:gpus=4", **faults))
    result.save(tmp_path / "run.eidola")
    for each in (el.load_result(tmp_path / "run.eidola"), pickle.loads(pickle.dumps(result))):
        table = el.what_if(each).set_index("change")
        assert "without the slow GPU" in table.index
        for row, kept in (("without the slow link", "cut_links"), ("without the cut link", "slow_links")):
            machine = el.load_topology("ring:gpus=4", **{kept: faults[kept]})
            assert table.makespan_s[row] == approx(el.simulate(work, machine).makespan_s)


def test_stragglers_take_ranges():
    work = Profile({gpu: [Compute("10us")] for gpu in range(4)}).with_noise(stragglers="0..1@2+3@3")
    assert el.simulate(work, SWITCH).gpus.finish_s.tolist() == approx([20e-6, 20e-6, 10e-6, 30e-6])
    with pytest.raises(el.InputError, match="stragglers has a reversed range"):
        work.with_noise(stragglers="3..1@2")
