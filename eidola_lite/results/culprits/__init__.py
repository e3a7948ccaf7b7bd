"""The GPUs and links that held a run up, and what each cost.

A *suspect* is slower than its peers: `gpus` and `links` find them. It is a *culprit* if the run would have ended
earlier without that slowness, which `slack` works out from who waited for whom. Nothing is simulated again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from eidola_lite.profiles.data import ProfileData
from eidola_lite.results.columns import Columns
from eidola_lite.results.culprits.gpus import Peers, SlowGpu
from eidola_lite.results.culprits.links import SlowLink, slow_links
from eidola_lite.results.culprits.mending import Mending
from eidola_lite.results.culprits.precedence import Precedence
from eidola_lite.results.culprits.slack import Slack
from eidola_lite.results.record import Record, Savings
from eidola_lite.topology.network import Network
from eidola_lite.units import PS, Floats

Suspect = SlowGpu | SlowLink

_LEAST_COST = 0.002
"""A suspect that costs less than this share of the makespan is not named."""
_MOST_TRIALS = 6
"""More suspects than this are priced in batches."""


class Culprit(NamedTuple):
    """A GPU, or else a link by its name. `fault` says how it differs from its peers, as the end of a sentence."""

    gpu: int
    link: str | None
    cost_s: float
    fault: str


def find_culprits(record: Record, network: Network, profile: ProfileData) -> list[Culprit]:
    """Give the culprits, the dearest first. Their costs add up to what mending them all would save."""
    order = Precedence(record, network, profile)
    peers = Peers(order, record, network)
    suspects: list[Suspect] = [*peers.slow_gpus(), *slow_links(record, network)]
    if not suspects:
        return []
    # A replay's sample lacks some of those who were waited for, but the replay itself has all.
    slack = record.replay() if record.replay else Slack(order, record)
    beside_waits = np.zeros(len(order.place)) if record.replay else peers.lost_beside_waits()

    @cache
    def saved_on(links: tuple[SlowLink, ...]) -> tuple[Floats, Floats]:
        mending = Mending(record, network, links)
        return mending.saved_by_writes(), mending.saved_by_collectives()

    def saved_by_mending(mended: Sequence[Suspect]) -> float:
        links = tuple(each for each in mended if isinstance(each, SlowLink))
        savings = Savings(beside_waits.copy(), np.zeros(len(order.place)), *saved_on(links))
        for gpu in (each for each in mended if isinstance(each, SlowGpu)):
            savings.phases[gpu.rows] += gpu.shorter
            savings.late_starts[gpu.rows] = gpu.earlier
        return slack.earlier_end(savings)

    culprits = []
    for suspect, cost in zip(suspects, _costs(suspects, saved_by_mending, _LEAST_COST * record.makespan).tolist()):
        for member in suspect.members if cost else ():
            gpu, link = (member, None) if isinstance(member, int) else (-1, str(member))
            culprits.append(Culprit(gpu, link, cost / PS / len(suspect.members), suspect.fault))
    return sorted(culprits, key=lambda each: (-each.cost_s, each.gpu))


def culprit_table(culprits: Sequence[Culprit]) -> Columns:
    """The columns of `result.culprits`."""
    kinds = {"gpu": int, "link": object, "cost_s": float}
    return {name: np.array([getattr(each, name) for each in culprits], kind) for name, kind in kinds.items()}


def _costs(suspects: Sequence[Suspect], saved_by_mending: Callable[[Sequence[Suspect]], float], least: float) -> Floats:
    """Share what mending all suspects would save, in proportion to what each would cost as the only fault.

    To mend them one at a time would not do: of two GPUs that are equally slow, each hides the other.
    """
    alone = np.zeros(len(suspects))
    if (total := saved_by_mending(suspects)) < least:
        return alone
    worst_first = np.argsort([-each.excess for each in suspects], kind="stable")
    for batch in np.array_split(worst_first, min(len(suspects), _MOST_TRIALS)):
        others = [suspects[each] for each in np.setdiff1d(worst_first, batch)]
        excess = np.array([suspects[each].excess for each in batch])
        alone[batch] = (total - (saved_by_mending(others) if others else 0)) * excess / excess[0]
    # Faults that only cost something together share evenly.
    weights = (alone * (alone >= least) if alone.max() >= least else 1) * np.array([len(s.members) for s in suspects])
    return total * weights / weights.sum()
