"""How much work a run did. Of runs that did different amounts, the shortest need not be the fastest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from eidola_lite.profiles import Collective, Compute, Write
from eidola_lite.profiles.phases.base import peers_of
from eidola_lite.profiles.streams import sequences
from eidola_lite.results.requests import has_requests
from eidola_lite.simulation import Result
from eidola_lite.units import show_size

Amount = Mapping[str, float]
"""By measure, the most telling first: `tokens`, `flops` in all, and `bytes` that the busiest GPU hands over."""

_ALIKE = 0.05
"""FLOPs and bytes within this share of each other are the same work, done in another way."""
_MEASURES = ("tokens", "flops", "bytes")


def amount_of_work(result: Result) -> dict[str, float]:
    """Measure a run's work by its tokens if it has any, else by its FLOPs, and else by its bytes."""
    if has_requests(result.run):  # a queue is judged by its rates, however long it was watched
        return {}
    if tokens := result.metrics.get("tokens"):
        return {"tokens": tokens}
    flops = most_bytes = 0.0
    for role in result.run.profile.plain_roles:
        plays: Counter[int] = Counter()
        for sequence in sequences(role.streams):
            plays.update(map(id, sequence))
        handed_over = 0.0
        for phase in role.phases:
            if isinstance(phase, Compute):
                flops += phase.flops * plays[id(phase)] * len(role.gpus)
            elif isinstance(phase, Write):
                handed_over += phase.bytes * len(peers_of(phase)) * plays[id(phase)]
            elif isinstance(phase, Collective):
                handed_over += phase.bytes * plays[id(phase)]
        most_bytes = max(most_bytes, handed_over)
    if flops:
        return {"flops": flops}
    return {"bytes": most_bytes} if most_bytes else {}


def differing_measure(amounts: Sequence[Amount]) -> str | None:
    """The measure by which some runs did different amounts of work, if they did."""
    for measure in _MEASURES:
        values = [amount.get(measure, 0.0) for amount in amounts]
        if any(values):
            slack = 0 if measure == "tokens" else _ALIKE
            return measure if max(values) > min(values) * (1 + slack) else None
    return None


def are_token_counts(amounts: Sequence[Amount]) -> bool:
    """Whether the runs differ in their tokens, and so can be compared by the time for each."""
    return differing_measure(amounts) == "tokens" and all("tokens" in amount for amount in amounts)


def different_work(who: str, amounts: Sequence[Amount]) -> str | None:
    """A sentence that says so, if the runs, called `who`, did different amounts of work."""
    measure = differing_measure(amounts)
    if measure is None:
        return None
    if not all(measure in amount for amount in amounts):
        return f"{who} do different kinds of work, so their makespans don't say which is faster."
    low, high = (pick(amount[measure] for amount in amounts) for pick in (min, max))
    spans = {
        "tokens": f"{low:,.0f} to {high:,.0f} tokens",
        "flops": f"{show_size(low, 'FLOP')} to {show_size(high, 'FLOP')}",
        "bytes": f"{show_size(low)} to {show_size(high)} from a GPU",
    }
    return f"{who} do different amounts of work ({spans[measure]}), so their makespans don't say which is faster."
