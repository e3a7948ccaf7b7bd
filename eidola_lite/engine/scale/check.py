"""After a folded run: whether it was right to take ranks as alike, wherever they stand in their ring or tree.

Two things can go wrong. Ranks that one GPU stood for may finish at different times, and it goes on with the last of
them: that is their *drift*. And a collective that shares links may load them at the wrong times, which `misplacement`
measures. Each is a time by which the collective may be off, and such times add up along a chain of dependencies.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from eidola_lite.engine.phases.collective import Started
from eidola_lite.engine.scale.folded_run import FoldedRun
from eidola_lite.engine.scale.misplacement import Misplacement
from eidola_lite.engine.stream import Actor
from eidola_lite.engine.tolerance import NOTICED


class _Step(NamedTuple):
    """At a time, `target` comes to depend on `source`. It may be off by as much as that, and by `error` more."""

    time: int
    source: Hashable
    target: Hashable
    error: float = 0
    origin: Hashable = None


def groups_to_unfold(run: FoldedRun, tolerance: float) -> set[Hashable]:
    """Return the origins of the groups whose ranks must be told apart for the run to keep the tolerance."""
    collectives = run.collective_handler.started.values()
    origins = {each: group.origin for each in collectives if not (group := run.folding.groups[each.gpus]).is_exact}
    drifts = {each: drift for each in origins if (drift := _drift(each))}
    sharing = [each for each in origins if each.run.has_shared_links]
    if not tolerance or not (drifts or sharing):
        return {origins[each] for each in (*drifts, *sharing)}
    run.leeway.was_used = True
    allowed = tolerance / 2 * run.makespan  # the other half is for the sharing of links
    first, last, end = np.array([(min(c.run.starts), c.run.last_start, max(c.run.finishes)) for c in collectives]).T
    of_own_time = 5 * tolerance / 2 * (end - last)
    unnoticed = NOTICED * run.makespan - (end - last)
    room = np.maximum(of_own_time, unnoticed)
    touchy_first, touchy_end, touchy_room = (each[room < allowed] for each in (first, end, room))
    failed, on_links, misplacement = set(), [], Misplacement(run)
    for started in sharing:
        if (origin := origins[started]) not in failed:
            error, number = misplacement.of(started.run), started.number
            may_be_hit = (touchy_first < end[number]) & (touchy_end > first[number])
            if error > touchy_room.min(where=may_be_hit, initial=allowed):
                failed.add(origin)
            # Anybody may be on those links, so any such error may pass on to any later one.
            done = min(started.run.finishes)
            on_links += [_Step(min(last[number], done), "links", started), _Step(done, started, "links", error, origin)]
    least = of_own_time.min(where=unnoticed < 0, initial=allowed)
    if failed or sum(drifts.values()) + sum(step.error for step in on_links) <= least:
        return failed
    drifted = _worst_chains(list(_dependencies(run, drifts)))
    for started in collectives:  # ranks that really came earlier would have shortened it
        if unnoticed[started.number] < 0:
            failed |= _to_blame(drifted[started], of_own_time[started.number])
    worst = max(drifted.values(), key=Counter.total) + _worst_chains(on_links)["links"]
    return failed | _to_blame(worst, allowed)


def _to_blame(errors: Counter[Hashable], allowed: float) -> set[Hashable]:
    """If the errors add up to more than is allowed, return the origins that have more than their share."""
    return {origin for origin, error in errors.items() if errors.total() > allowed and error > allowed / len(errors)}


def _drift(started: Started) -> int:
    """Return the most by which the finishes differ among the ranks that one GPU stood for."""
    finishes = started.run.finishes
    owns = (finishes if len(ranks) == len(finishes) else [finishes[r] for r in ranks] for ranks, _ in started.callers)
    return max(max(own) - min(own) for own in owns)


def _dependencies(run: FoldedRun, drifts: dict[Started, int]) -> Iterator[_Step]:
    """Yield how streams pass their errors on: through collectives, flags and `after`. What they take in comes first."""
    calls = [(started, played) for started in run.collective_handler.started.values() for _, played in started.callers]
    for started, played in calls:
        origin = run.folding.groups[started.gpus].origin
        yield _Step(played.end, started, _stream(played.actor), drifts.get(started, 0), origin)
    for actor in run.actors():
        for phase, start, end in zip(actor.phases, actor.starts, actor.ends):
            if flag := getattr(phase, "flag", None):
                yield _Step(end, (actor.gpu.number, flag), _stream(actor))
            for label in phase.after:
                yield _Step(start, _stream(actor.gpu.ended[label].actor), _stream(actor))
    for started, played in calls:
        yield _Step(played.start, _stream(played.actor), started)
    for actor in run.actors():
        for transfer in actor.outbox.sent:
            yield _Step(transfer.issued, _stream(actor), (run.paths.played_for(transfer.path.dst), transfer.flag))


def _stream(actor: Actor) -> Actor:
    return actor.kernel.actor if actor.kernel else actor


def _worst_chains(steps: list[_Step]) -> dict[Hashable, Counter[Hashable]]:
    """For each target, return by origin the errors on the chain of steps along which they add up to the most."""
    worst: dict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    for step in sorted(steps, key=lambda step: (step.time, not step.error)):
        errors = worst[step.source] + Counter({step.origin: round(step.error)}) if step.error else worst[step.source]
        if errors.total() > worst[step.target].total():
            worst[step.target] = errors
    return worst
