"""Synthetic training steps on imperfect clusters, small enough to play exactly, and how far their replays are off."""

from __future__ import annotations

import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import eidola_lite as el
from benchmarks.contended_cases import Errors, errors
from eidola_lite.engine import playing

_DENSE = "model=llama3-8b,layers={layers},sequence=4096"
_EXPERTS = "model=mixtral-8x7b,layers={layers},sequence=2048"
LAYOUTS = {
    "1F1B": _DENSE + ",tensor=8,pipeline=2,microbatches=4,sharding=optimizer,sequence_parallel=true",
    "interleaved": _DENSE + ",tensor=4,pipeline=2,virtual_stages=2,microbatches=4",
    "no overlap": _DENSE + ",tensor=2,pipeline=4,microbatches=6,overlap=false",
    "zero bubble": _DENSE + ",tensor=8,pipeline=4,microbatches=4,schedule=zero_bubble",
    "tensor overlap": _DENSE + ",tensor=8,pipeline=2,microbatches=2,sequence_parallel=true,tensor_overlap=true",
    "FSDP": _DENSE + ",tensor=1,microbatches=2,sharding=parameters",
    "FSDP with tensor": _DENSE + ",tensor=8,microbatches=2,sharding=parameters",
    "context": _DENSE + ",tensor=4,context=2,microbatches=2,sharding=optimizer",
    "experts": _EXPERTS + ",tensor=1,expert=8,pipeline=2,microbatches=4,sharding=optimizer",
    "uneven experts": _EXPERTS + ",tensor=1,expert=8,pipeline=4,microbatches=4,expert_skew=0.3",
}
FAULTS = {
    "none": ("", ""),
    "jitter": (",jitter={jitter}", ""),
    "skew": (",skew=5ms", ""),
    "slow GPU": (",stragglers={gpu}@{slowness}", ""),
    "slow link": ("", ",slow_links={gpu}-rail{rail}.0@0.5"),
    "ECMP": ("", ",nodes_per_leaf=2,spines=2,routing=ecmp"),
    "cut spine": ("", ",nodes_per_leaf=2,spines=4,cut_links=spine0"),
    "several": (",jitter={jitter},stragglers={gpu}@{slowness}", ",slow_links={other}-rail{other_rail}.0@0.5"),
}


@contextmanager
def replays_forced_on() -> Iterator[None]:
    """A replay is otherwise tried only where the engine would be slow."""
    with patch.object(playing, "WORTH_REPLAYING", 0), patch.object(playing, "effort_of", lambda _: 0):
        yield


def case(seed: int) -> tuple[str, str, str]:
    """Give the work, the machine and the policy. Seeds go through every layout with every fault."""
    dice, layouts, faults = random.Random(seed), list(LAYOUTS.values()), list(FAULTS.values())
    in_work, in_machine = faults[(seed + seed // len(layouts)) % len(faults)]
    gpu, other = dice.sample(range(32), 2)
    values = {"gpu": gpu, "rail": gpu % 8, "other": other, "other_rail": other % 8, "layers": dice.choice([4, 8])}
    values |= {"jitter": dice.choice([0.02, 0.05, 0.2]), "slowness": dice.choice([1.1, 1.5])}
    work, machine = f"transformer_step:{layouts[seed % len(layouts)]}{in_work}", f"dgx-h100:nodes=4{in_machine}"
    return work.format(**values), machine.format(**values), dice.choice(["spin", "backoff", "monitor"])


def errors_of_case(seed: int) -> Errors | None:
    """Give None if the replay declined, or failed its own check."""
    with warnings.catch_warnings(action="ignore"):  # that a model does not fit in memory
        with replays_forced_on():
            result = el.simulate(*case(seed), seed=seed)
        if not is_replayed(result):
            return None
        return errors(result, el.simulate(*case(seed), seed=seed, tolerance=0))


def is_replayed(result: el.Result) -> bool:
    return bool(result.run.record.alike) and result.run.record.alike.own_totals is not None
