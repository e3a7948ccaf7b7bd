"""A folded run against the same run with every GPU played, on seeded random layouts, machines and faults."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest

import eidola_lite as el
from eidola_lite.engine import playing
from eidola_lite.profiles import Atomic, Collective, Compute, Fence, Kernel, Profile, Read, Wait, Write
from tests import random_cases
from tests.conftest import ROUNDS


@pytest.fixture(autouse=True)
def fold_however_small(monkeypatch):
    monkeypatch.setattr(playing, "WORTH_FOLDING", 0)


def played(result):
    return len(np.unique(result.run.record.played_as))


def assert_same(folded, full):
    """Every table, but for the order of rows and for which of several GPUs that tie is named."""
    assert folded.makespan_s == pytest.approx(full.makespan_s, rel=1e-6)
    assert folded.roofline_s == pytest.approx(full.roofline_s, rel=1e-6)
    assert folded.metrics == pytest.approx(full.metrics, rel=1e-6, abs=1e-11)
    orders = {"writes": ["src", "dst", "bytes", "issued_s", "landed_s"], "collectives": ["first_gpu", "ranks", "end_s"]}
    for name in ("gpus", "links", "phases", "workgroups", "collectives", "writes"):
        if name != "writes" or full.run.traffic.write_count < 20_000:
            ours, theirs = (_in_order(getattr(each, name), orders.get(name)) for each in (folded, full))
            pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, rtol=1e-6, atol=2e-11, obj=name)


def _in_order(table, keys):
    table = pd.DataFrame(table).drop(columns=["waited_for"], errors="ignore")
    if keys is None:
        return table
    table = table.astype({end: str for end in ("src", "dst") if end in table}).fillna({"flag": "", "stream": ""})
    return table.sort_values([*keys, *table.columns.difference(keys)], key=_rounded).reset_index(drop=True)


def _rounded(column):
    return column.round(9) if column.dtype == float else column.astype(str)


def in_step(dice, gpus):
    """Every GPU runs one random program, with peers and groups that follow from its number."""
    size = dice.choice([each for each in (2, 3, 4, 8) if gpus % each == 0])
    by = dice.randrange(1, gpus)
    relations = [
        lambda gpu: [(gpu + by) % gpus],
        lambda gpu: [gpu - gpu % size + (gpu + 1) % size],
        lambda gpu: [peer for peer in range(gpu - gpu % size, gpu - gpu % size + size) if peer != gpu],
    ]
    groups = [lambda gpu: range(gpu - gpu % size, gpu - gpu % size + size), lambda gpu: range(gpu % size, gpus, size)]

    def step(number):
        peers, group, bytes = dice.choice(relations), dice.choice(groups), dice.randint(1, 300_000)
        flag, time, kind = f"f{number}", dice.uniform(0, 4e-6), dice.choice(["all_reduce", "all_gather", "all_to_all"])
        algorithm = dice.choice(["auto", "auto", "tree"]) if kind == "all_reduce" else "auto"

        def exchange(gpu):
            return [Write(peers(gpu), bytes, flag), Compute(bytes=bytes), Wait(flag, len(peers(gpu)))]

        return dice.choice(
            [
                exchange,
                lambda gpu: [Kernel([exchange(gpu), [Compute(flops=bytes * 10)]])],
                lambda gpu: [Write(peers(gpu), bytes), Compute(time), Fence()],
                lambda gpu: [Read(peers(gpu), bytes), *[Atomic(peers(gpu), flag), Wait(flag)] * (bytes % 3 == 0)],
                lambda gpu: [Compute(time), Collective(kind, bytes, group(gpu), algorithm, tag=flag)],
            ]
        )

    streams = {f"s{n}": [step(10 * n + k) for k in range(dice.randint(2, 4))] for n in range(dice.randint(1, 2))}
    return Profile(
        {
            gpu: {
                name: [Compute("1us"), *(phase for each in steps for phase in each(gpu))]
                for name, steps in streams.items()
            }
            for gpu in range(gpus)
        }
    )


MACHINES = [
    *("switch:gpus=12", "full_mesh:gpus=8", "ring:gpus=8", "torus:shape=4x4", "fat_tree:gpus=16,oversubscription=2"),
    *("rail_optimized:nodes=4,gpus_per_node=4", "dgx-h100:nodes=2", "mi300x", "dgx-a100:nodes=2,nics=4"),
    *("fat_tree:gpus=16,spines=2,routing=spray", "fat_tree:gpus=16,spines=2,routing=ecmp"),
]


def with_a_fault(dice, work, machine):
    fault = dice.choice(["none", "none", "straggler", "slow link", "second job"])
    if fault == "straggler":
        work = work.with_noise(stragglers={dice.choice(machine.gpus): dice.uniform(1.05, 2)})
    elif fault == "slow link":
        machine = machine.with_slow_links({dice.choice(list(machine.graph.edges)): 0.5})
    elif fault == "second job":
        src, dst = dice.sample(machine.gpus, 2)
        work = work.alongside(Profile({src: [Write(dst, dice.randint(1, 900_000), at=dice.uniform(0, 2e-5))]}))
    return work, machine


def test_random_programs_are_exact():
    really_folded = 0
    for seed in range(80 * ROUNDS):
        dice = random.Random(seed)
        machine = el.load_topology(dice.choice(MACHINES))
        work, machine = with_a_fault(dice, in_step(dice, len(machine.gpus)), machine)
        policy = random_cases.policy(dice)
        folded, full = (el.simulate(work, machine, policy, tolerance=0, fold=fold) for fold in (True, False))
        try:
            assert_same(folded, full)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
        really_folded += played(folded) < played(full) == len(machine.gpus)
    assert really_folded >= 20 * ROUNDS


def random_step(dice):
    nodes = dice.choice([2, 4])
    layout = {"tensor": dice.choice([1, 2, 4]), "pipeline": dice.choice([1, 2]), "microbatches": 2}
    layout["sharding"] = dice.choice(["none", "optimizer"])
    sizes = {"model": "llama3-8b", "layers": 2, "sequence": 256, "vocabulary": 1024, "hidden": 1024}
    if dice.random() < 0.3:
        sizes["model"], layout["expert"] = "mixtral-8x7b", 2
    machine = f"{dice.choice(['dgx-h100', 'dgx-a100'])}:nodes={nodes}{dice.choice(['', ',oversubscription=4'])}"
    return with_a_fault(dice, el.workloads.transformer_step(**sizes, **layout), el.load_topology(machine))


@pytest.mark.parametrize("seed", range(6 * ROUNDS))
def test_random_training_steps(seed):
    work, machine = random_step(random.Random(seed))
    full = el.simulate(work, machine, tolerance=0, fold=False)
    assert_same(el.simulate(work, machine, tolerance=0), full)
    assert el.simulate(work, machine, tolerance=0.01).makespan_s == pytest.approx(full.makespan_s, rel=0.01)


def shift(gpus):
    program = [Compute("10us"), Write(0, "1MB", "next"), Wait("next")]
    return Profile({gpu: [program[0], Write((gpu + 1) % gpus, "1MB", "next"), program[2]] for gpu in range(gpus)})


def test_one_gpu_is_played_and_every_gpu_has_its_rows():
    result = el.simulate(shift(64), "switch:gpus=64,bandwidth=100GB/s,latency=1us", "ideal")
    assert (played(result), result.makespan_s) == (1, pytest.approx(10e-6 + 10e-6 + 2e-6))
    assert result.gpus.bytes_received.tolist() == [1_000_000] * 64
    assert result.phases[result.phases.op == "wait"].waited_for.tolist() == [63, *range(63)]
    assert result.writes_from(40).dst.tolist() == [41]


def test_copies_load_a_link_as_if_all_had_sent():
    """Four GPUs of each leaf write to the other leaf, through an uplink of one GPU's rate."""
    across = Profile({gpu: [Compute("1us"), Write((gpu + 4) % 8, "1MB"), Fence()] for gpu in range(8)})
    result = el.simulate(across, "fat_tree:gpus=8,gpus_per_leaf=4,oversubscription=4,bandwidth=100GB/s,latency=1us")
    assert (played(result), result.makespan_s) == (1, pytest.approx(1e-6 + 4 * 10e-6 + 4e-6))


def test_the_copies_of_an_unnamed_write_are_other_work():
    """Each write takes 10 us alone, and 30 us more behind those of three other GPUs."""
    across = Profile({gpu: [Compute("1us"), Write((gpu + 4) % 8, "1MB"), Fence()] for gpu in range(8)})
    result = el.simulate(across, "fat_tree:gpus=8,gpus_per_leaf=4,oversubscription=4,bandwidth=100GB/s,latency=1us")
    assert played(result) == 1
    assert (result.breakdown_s["bandwidth"], result.breakdown_s["contention"]) == pytest.approx((10e-6, 30e-6))


def test_a_straggler_unfolds_only_what_it_must():
    """In eight groups of four: the straggler, its three peers, and all the others."""
    work = Profile({gpu: [Compute("9us"), Write(peers, 8, "go"), Wait("go", 3)] for gpu in range(32)
                    for peers in [[peer for peer in range(32) if peer // 4 == gpu // 4 and peer != gpu]]})  # fmt: skip
    result = el.simulate(work.with_noise(stragglers={5: 2}), "switch:gpus=32")
    assert result.run.record.played_as.tolist() == [0, 0, 0, 0, 4, 5, 4, 4, *[0] * 24]


def test_contended_ranks_are_told_apart_only_as_far_as_their_schedule_differs():
    """Two racks reduce in their switches, beside all-reduces of eight. The ranks of one rack can still be one."""
    streams = {
        gpu: {
            "all": [Collective("all_reduce", "32MB", algorithm="switch", tag="all")],
            "eight": [Collective("all_reduce", "8MB", range(gpu // 8 * 8, gpu // 8 * 8 + 8), "switch")] * 3,
        }
        for gpu in range(32)
    }
    case = Profile(streams), "dgx-h100:nodes=4,domain=16"
    folded, full = el.simulate(*case, tolerance=0.0001), el.simulate(*case, tolerance=0, fold=False)
    assert played(folded) <= 4
    assert folded.gpus.finish_s.tolist() == pytest.approx(full.gpus.finish_s.tolist(), rel=1e-4)


def test_a_users_policy_is_folded_unless_it_sees_the_waiter():
    class Partial(el.sync.Spin):
        def wait(self, waiter):
            yield from super().wait(waiter)
            yield waiter.until(waiter.now + waiter.gpu)

    assert played(el.simulate(shift(8), "switch:gpus=8", random_cases.Patient())) == 1
    assert played(el.simulate(shift(8), "switch:gpus=8", Partial())) == 8


def test_a_folded_result_is_saved_and_pickled_whole(tmp_path):
    work = "transformer_step:model=llama3-8b,layers=2,sequence=256,tensor=4,pipeline=2,microbatches=2"
    result = el.simulate(work, "dgx-h100:nodes=2", tolerance=0.01)
    result.save(tmp_path / "step.eidola")
    assert played(result) < 16
    for copy in (el.load_result(tmp_path / "step.eidola"), pickle.loads(pickle.dumps(result))):
        assert_same(copy, result)
        assert (copy.explain(), copy.profile) == (result.explain(), result.profile)


def test_too_much_to_play_is_refused_before_it_starts():
    with pytest.raises(el.InputError, match=r"phases to play.*limit"):
        el.simulate(
            "transformer_step:model=llama3-70b,tensor=8,pipeline=8,microbatches=128", "dgx-h100:nodes=256", fold=False
        )
