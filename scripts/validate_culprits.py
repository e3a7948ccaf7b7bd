"""Plant faults at random, and see whether `result.culprits` names them and what they cost.

    python scripts/validate_culprits.py [SEED] [FAULTS]

Each case is run with its fault and without it, under the same jitter. The difference is the fault's true cost, and the
run without it must name nobody.
"""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

import eidola_lite as el

KINDS = ("pipeline", "fsdp", "experts", "fused")
WORTH_FINDING = 0.02
"""Only faults that cost more than this share of the makespan are counted."""


class Case(NamedTuple):
    """A healthy workload and machine, and the GPU or the link that is then made slow by `factor`."""

    work: str
    machine: str
    seed: int
    gpu: int
    link: str | None
    factor: float


class Outcome(NamedTuple):
    """Costs are shares of the makespan with the fault."""

    true_cost: float
    named_cost: float
    is_first: bool
    false_alarms: int


def draw(kind: str, has_jitter: bool, random: np.random.Generator, nodes: int = 2) -> Case:
    """Two thirds of the faults are slow GPUs. The others are slow links, among those that carry data."""
    work, machine = _healthy(kind, nodes, random)
    work += f",jitter={random.choice([0.01, 0.02, 0.05])}" if has_jitter else ""
    topology, seed = el.load_topology(machine), int(random.integers(1000))
    if random.random() < 2 / 3:
        return Case(work, machine, seed, int(random.choice(topology.gpus)), None, round(random.uniform(1.05, 1.8), 2))
    links = el.simulate(work.partition(",jitter")[0], topology).links.query("bytes > 0")
    link = random.choice([f"{src}-{dst}" for src, dst in zip(links.src, links.dst)])
    return Case(work, machine, seed, -1, str(link), round(random.uniform(0.1, 0.6), 2))


def _healthy(kind: str, nodes: int, random: np.random.Generator) -> tuple[str, str]:
    pick = random.choice
    cluster = f"{pick(['dgx-h100', 'dgx-a100'])}:nodes={nodes}"
    step = "transformer_step:model=llama3-8b"
    if kind == "pipeline":
        layout = f"tensor={pick([1, 2, 4])},pipeline=4,microbatches={pick([4, 8])}"
        return f"{step},layers=8,vocabulary=32000,{layout},schedule={pick(['1f1b', 'zero_bubble'])}", cluster
    if kind == "fsdp":
        layout = f"tensor={pick([1, 2, 8])},microbatches={pick([1, 2])},tokens={pick([4096, 8192])}"
        return f"{step},layers=3,{layout},sharding=parameters", cluster
    if kind == "experts":
        layout = f"tensor=1,expert={pick([4, 8])},microbatches=2,dispatch={pick(['collective', 'kernel'])}"
        return f"transformer_step:model=mixtral-8x7b,layers=2,{layout},sharding=optimizer", cluster
    kernels = ["gemv_allreduce:m=4096,workgroups=8", "gemm_alltoall:m=2048,n=1024,workgroups=16"]
    return pick([*kernels, "gemm_reducescatter:m=2048,n=1024,workgroups=16"]), pick(["dgx-h100", "mi300x"])


def outcome_of(case: Case) -> Outcome:
    healthy = el.simulate(case.work, case.machine, seed=case.seed)
    work = case.work if case.link else f"{case.work},stragglers={case.gpu}@{case.factor}"
    machine = el.load_topology(case.machine, **({"slow_links": f"{case.link}@{case.factor}"} if case.link else {}))
    faulty = el.simulate(work, machine, seed=case.seed)
    table, ends = faulty.culprits, sorted(str(case.link).split("-"))
    is_planted = (table.gpu == case.gpu) & np.array([sorted(str(link).split("-")) == ends for link in table.link], bool)
    return Outcome(
        1 - healthy.makespan_s / faulty.makespan_s,
        table.cost_s[is_planted].sum() / faulty.makespan_s,
        bool(is_planted[:1].any()),
        len(healthy.culprits) + int((~is_planted).sum()),
    )


def main(seed: int = 0, faults: int = 40) -> None:
    random, outcomes = np.random.default_rng(seed), []
    for number in range(faults):
        case = draw(KINDS[number % 4], number // 4 % 2 == 1, random, nodes=4 if number % 5 == 0 else 2)
        outcomes.append(outcome := outcome_of(case))
        fault = f"link {case.link}" if case.link else f"GPU {case.gpu}"
        print(
            f"{outcome.true_cost:6.1%} true, {outcome.named_cost:6.1%} named, {outcome.false_alarms} falsely: "
            f"{fault} x {case.factor} in {case.work} on {case.machine}, seed {case.seed}"
        )
    dear = [each for each in outcomes if each.true_cost > WORTH_FINDING]
    errors = np.array([abs(each.named_cost / each.true_cost - 1) for each in dear])
    print(
        f"{len(dear)} of {faults} faults cost over {WORTH_FINDING:.0%}. {sum(each.is_first for each in dear)} of those "
        f"were named first, and {(errors <= 0.25).sum()} at a cost within 25%. The median error was "
        f"{np.median(errors):.1%}, and the largest {errors.max():.0%}. "
        f"{sum(each.false_alarms for each in outcomes)} healthy GPUs or links were named."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
