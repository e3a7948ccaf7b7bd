"""Replays against hand arithmetic, and against the engine's exact runs."""

import pickle

import numpy as np
import pytest

import eidola_lite as el
from benchmarks.contended_cases import errors
from benchmarks.imperfect_steps import errors_of_case, is_replayed, replays_forced_on
from eidola_lite.engine import playing
from eidola_lite.errors import DeadlockError, InputError
from eidola_lite.profiles import Collective, Compute, Fence, Idle, Kernel, Launch, Profile, Wait, Write
from eidola_lite.results.notes import code_of
from tests.conftest import ROUNDS

pytestmark = pytest.mark.filterwarnings("ignore:The model does not fit")

SWITCH = "switch:gpus=4,bandwidth=100GB/s,latency=1us"
STEP = "transformer_step:model=llama3-8b,layers=4,tensor=8,pipeline=2,microbatches=6,sequence_parallel=true"
NOISY = f"{STEP},overlap=false,jitter=0.05,stragglers=11@1.3", "dgx-h100:nodes=4"


@pytest.fixture(autouse=True)
def forced():
    with replays_forced_on():
        yield


def replay(*case, **options):
    result = el.simulate(*case, **options)
    assert is_replayed(result)
    return result


@pytest.fixture(scope="module")
def noisy():
    with replays_forced_on():
        return replay(*NOISY), el.simulate(*NOISY, tolerance=0)


def test_a_chain_of_writes_takes_what_arithmetic_says():
    sender = [Launch("2us"), Compute("10us"), Write(1, "1MB", "a"), Write(1, "2MB", "a"), Fence()]
    result = replay(Profile({0: sender, 1: [Wait("a", 2), Idle("3us")]}), SWITCH, "ideal")
    # The second write follows the first: 12 + 10 + 20 us, and two links of 1 us.
    assert result.gpus.finish_s.tolist() == pytest.approx([44e-6, 47e-6])
    expected = {"launch": 2e-6, "compute": 10e-6, "bandwidth": 30e-6, "latency": 2e-6, "idle": 3e-6}
    assert {term: time for term, time in result.breakdown_s.items() if time} == pytest.approx(expected, abs=1.5e-6)


def test_equal_writes_into_one_gpu_share_its_link():
    work = {gpu: [Compute("1ms"), Write(3, "1MB"), Fence()] for gpu in range(3)}
    assert replay(Profile(work), SWITCH).makespan_s == pytest.approx(1e-3 + 3 * 10e-6 + 2e-6)


def test_what_writes_of_one_name_cost_each_other_is_bandwidth():
    work = {gpu: [Compute("1ms"), Write(3, "1MB", name="results"), Fence()] for gpu in range(3)}
    terms = replay(Profile(work), SWITCH).breakdown_s
    assert (terms["bandwidth"], terms["contention"]) == pytest.approx((3 * 10e-6, 0))


@pytest.mark.parametrize("kind", ["all_reduce", "all_gather", "reduce_scatter"])
def test_late_ranks_end_as_the_timetable_says(kind):
    layer = [Compute("50us"), Collective(kind, "4MB")]
    work = Profile(dict.fromkeys(range(8), layer * 5)).with_noise(jitter=0.3, skew="40us")
    ours, exact = replay(work, "dgx-h100"), el.simulate(work, "dgx-h100", tolerance=0)
    assert ours.phases.end_s.tolist() == pytest.approx(exact.phases.end_s.tolist(), rel=1e-6)


def test_kernels_lose_what_a_collective_beside_them_takes():
    case = "transformer_step:model=llama3-8b,layers=3,tensor=1,sharding=parameters,jitter=0.1", "dgx-h100"
    ours, exact = replay(*case), el.simulate(*case, tolerance=0)
    assert exact.breakdown_s["contention"] > 0.02 * exact.makespan_s
    assert ours.phases.end_s.tolist() == pytest.approx(exact.phases.end_s.tolist(), abs=1e-4 * exact.makespan_s)


def test_a_stretch_is_copied_only_where_it_would_come_out_the_same():
    case = f"{STEP},tensor_overlap=true,stragglers=3@1.2".replace("=6", "=24"), "dgx-h100:nodes=4"
    ours, exact = replay(*case), el.simulate(*case, tolerance=0)
    assert ours.phases.end_s.tolist() == pytest.approx(exact.phases.end_s.tolist(), abs=2e-3 * exact.makespan_s)


def test_random_imperfect_steps_keep_the_promise():
    found = [each for seed in range(2, 2 + 5 * ROUNDS) if (each := errors_of_case(seed))]
    assert len(found) >= 3 * ROUNDS
    assert max(each.against(0.01) for each in found) <= 1


def test_every_table_has_the_rows_of_the_exact_run(noisy):
    ours, exact = noisy
    assert errors(ours, exact).against(0.01) <= 1
    labels = ["gpu", "stream", "op", "name", "flag"]
    assert ours.phases[labels].equals(exact.phases[labels])
    for column, room in {"flops": 1e-6, "end_s": 5e-3, "wait_s": 3e-2, "poll_reads": 3e-2}.items():
        assert np.abs(ours.phases[column] - exact.phases[column]).max() <= room * exact.phases[column].max()
    assert (ours.phases.waited_for == exact.phases.waited_for).mean() > 0.97
    for column in ("compute_s", "wait_s", "poll_reads", "bytes_sent"):
        assert ours.gpus[column].tolist() == pytest.approx(exact.gpus[column].tolist(), rel=0.01)
    assert ours.links.bytes.tolist() == exact.links.bytes.tolist()
    sent = [each.writes_from(21).groupby("dst").bytes.sum().to_dict() for each in noisy]
    assert sent[0] == sent[1]
    assert ours.critical_path.duration_s.sum() == pytest.approx(ours.makespan_s)
    assert ours.metrics == pytest.approx(exact.metrics, rel=0.05)
    assert (ours.formula_s, ours.roofline_s) == pytest.approx((exact.formula_s, exact.roofline_s), rel=0.01)


def test_the_traffic_over_time_adds_up_to_each_links_bytes(noisy):
    ours, exact = noisy
    moved = ours.run.traffic.over_time(np.linspace(0, ours.run.record.makespan, 21))
    assert moved.sum(axis=1) == pytest.approx(exact.links.bytes.to_numpy(), rel=1e-6)


@pytest.mark.parametrize(
    ("work", "machine", "gpu", "link"),
    [(",stragglers=11@1.3", "", 11, None), ("", ",slow_links=11-rail3.0@0.25", -1, "11-rail3.0")],
)
def test_a_culprit_costs_what_its_removal_saves(work, machine, gpu, link):
    sound = f"{STEP},overlap=false,jitter=0.05", "dgx-h100:nodes=4"
    faulty = sound[0] + work, sound[1] + machine
    saved_s = el.simulate(*faulty, tolerance=0).makespan_s - el.simulate(*sound, tolerance=0).makespan_s
    [culprit] = replay(*faulty).run.culprits
    assert (culprit.gpu, culprit.link, culprit.cost_s) == (gpu, link, pytest.approx(saved_s, rel=0.1))


def test_a_stored_replay_has_all_that_the_live_one_has(noisy, tmp_path):
    ours, _ = noisy
    ours.save(tmp_path / "run.eidola")
    for stored in el.load_result(tmp_path / "run.eidola"), pickle.loads(pickle.dumps(ours)):
        assert stored.explain() == ours.explain()
        for table in ("gpus", "phases", "collectives", "culprits"):
            assert getattr(stored, table).equals(getattr(ours, table))
        assert stored.profile.gpus[5] == ours.profile.gpus[5]


def test_a_replay_says_that_it_used_the_tolerance(noisy):
    ours, exact = noisy
    assert (ours.tolerance, exact.tolerance) == (0.01, 0)
    assert "tolerance" in map(code_of, ours.warnings)
    assert not is_replayed(el.simulate(*NOISY, fold=False))


def test_flags_can_be_looked_at_afterwards():
    simulation = el.Simulation(*NOISY)
    assert is_replayed(simulation.run())
    assert (simulation.flag(16, "activations"), simulation.flag(0, "activations")) == (6, 0)


def beside(first, second):
    return {gpu: {"one": [Compute("10us"), first], "other": [second]} for gpu in range(4)}


def test_collectives_that_share_links_take_their_times_from_a_folded_run():
    calls = Collective("all_reduce", "64MB", tag="a"), Collective("all_gather", "64MB", tag="b")
    work = {"one": [Compute("10us"), calls[0]] * 2, "other": [calls[1]] * 2, "padding": [Idle("1ns")] * 1000}
    noisy = Profile(dict.fromkeys(range(4), work)).with_noise(jitter=0.02)
    exact = el.simulate(noisy, SWITCH, tolerance=0)
    assert exact.breakdown_s["contention"] > 0.1 * exact.makespan_s
    assert replay(noisy, SWITCH).makespan_s == pytest.approx(exact.makespan_s, rel=0.01)


@pytest.mark.parametrize(
    ("work", "policy"),
    [
        (beside(Collective("all_reduce", "64MB", tag="a"), Collective("all_gather", "64MB", tag="b")), "spin"),
        ({0: [Compute("10us"), Write(1, 8, "a")], 1: [Wait("a")]}, "backoff:cap=1ms"),
        ({0: [Compute("1ms"), Write(2, 8, "a")], 1: [Compute("2ms"), Write(2, 8, "a")], 2: [Wait("a", 2)]}, "spin"),
        ({gpu: [Compute("1ms"), Collective("broadcast", "4MB")] for gpu in range(4)}, "spin"),
        ({0: [Kernel([[Compute("1ms")]])]}, "spin"),
        ({0: {"one": [Compute(flops=1e12)], "other": [Compute(flops=1e12)]}}, "spin"),
    ],
    ids=["sharing", "an erratic policy", "two senders", "a root", "workgroups", "two streams that compute"],
)
def test_what_a_replay_cannot_vouch_for_is_left_to_the_engine(work, policy):
    result = el.simulate(Profile(work), SWITCH, policy)
    assert (is_replayed(result), result.tolerance) == (False, 0)


def test_an_all_to_all_whose_ranks_drift_apart_is_left_to_the_engine():
    # Six ranks of one rack queue for the two rails to the other's ranks.
    machine, group = "gb200-nvl72:nodes=2,gpus_per_node=10,domain=10", range(8, 16)
    in_step = Profile(dict.fromkeys(group, [Compute("1ms"), Collective("all_to_all", "128MB", group)] * 12))
    late = in_step.with_noise(skew="20us")
    exact_s = el.simulate(late, machine, tolerance=0).makespan_s
    assert exact_s < 0.95 * el.simulate(in_step, machine, tolerance=0).makespan_s
    assert el.simulate(late, machine).makespan_s == pytest.approx(exact_s, rel=0.01)


def test_early_ranks_of_an_all_to_all_slow_the_call_that_a_late_one_is_still_in():
    work = "transformer_step:model=qwen3-235b-a22b,layers=2,expert=8,tensor=2,sharding=parameters,overlap=false"
    case = f"{work},stragglers=3@1.1", "gb200-nvl72:nodes=2,gpus_per_node=8"
    assert errors(el.simulate(*case), el.simulate(*case, tolerance=0)).against(0.01) <= 1


def test_rings_that_share_nics_keep_the_finish_of_each_gpu():
    work = "transformer_step:model=llama3-8b,layers=8,tensor=2,microbatches=4,sequence=2048,overlap=false"
    case = f"{work},jitter=0.03,stragglers=9@1.5", "dgx-h100:nodes=4,nics=4"
    assert errors(el.simulate(*case), el.simulate(*case, tolerance=0)).against(0.01) <= 1


def test_the_engine_still_explains_bad_work():
    stuck = {gpu: [Compute("1ms"), Wait("a"), Write(1 - gpu, 8, "a")] for gpu in (0, 1)}
    with pytest.raises(DeadlockError, match="flag 'a'"):
        el.simulate(Profile(stuck), SWITCH)
    unlike = {gpu: [Collective("all_reduce", 1000 + gpu, [0, 1])] for gpu in (0, 1)}
    with pytest.raises(InputError, match="the calls don't match"):
        el.simulate(Profile(unlike), SWITCH)


def test_a_run_that_proves_costly_is_handed_to_a_replay(monkeypatch):
    case = f"{STEP},overlap=false", "dgx-h100:nodes=4"
    monkeypatch.setattr(playing, "WORTH_REPLAYING", 2000)  # a folded run has fewer phases
    assert not is_replayed(el.simulate(*case))
    monkeypatch.setattr(playing, "_EVENTS_A_PHASE", 0.1)
    assert replay(*case).makespan_s == pytest.approx(el.simulate(*case, tolerance=0).makespan_s, rel=1e-3)
