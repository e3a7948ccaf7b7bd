"""The passes of a replay, and its check: it stands only if what it had to estimate makes little difference."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from itertools import chain

import numpy as np

from eidola_lite.engine.run import Run
from eidola_lite.engine.scale.groups import Irregular
from eidola_lite.engine.scale.replay.calls import Meeting
from eidola_lite.engine.scale.replay.clocks import Delays, Pass
from eidola_lite.engine.scale.replay.crowding import crowding
from eidola_lite.engine.scale.replay.messages import Awaiting, Sending
from eidola_lite.engine.scale.replay.parts import Draws, ScorePart
from eidola_lite.engine.scale.replay.score import Score
from eidola_lite.engine.tolerance import NOTICED
from eidola_lite.profiles import Collective, Wait, Write
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.noise import NoisyRoles
from eidola_lite.units import LONGEST_S, PS, Floats

_MOST_CLOCKS = 100_000_000
_SPOT_CHECKS, _SPOT_RANKS = 4, 128
"""So many calls of a meeting are solved in earnest, or as many as have so many ranks in all."""
_NEGLIGIBLE = 0.02
"""Of the tolerance."""


def effort_of(profile: ProfileData) -> float:
    """Estimate a replay's time, in phases that the engine would play meanwhile. It is endless if too large."""
    effort = profile.phase_count / 3000 if profile.phase_count <= _MOST_CLOCKS else math.inf
    ranks = 0
    for role in profile.plain_roles:
        kinds = {(phase.name, *map(vars(phase).get, ("bytes", "flops", "duration"))) for phase in role.phases}
        exchanges = Counter(map(type, chain(*role.streams.values())))
        effort += len(kinds) + role.phases_each / 8 + (exchanges[Write] + exchanges[Wait]) / 2
        to_all = (each for each in role.phases if type(each) is Collective and each.kind == "all_to_all")
        ranks = max([ranks, *(len(each.group or profile.gpus) for each in to_all)])
    return effort + ranks**2 / 4  # an all-to-all's pairs are solved several times over


def replayed(
    score: Score, noise: NoisyRoles | None, fold_with: Callable[[NoisyRoles | None], Run | None]
) -> Pass | None:
    """Replay within the tolerance, if that can be done.

    Where collectives slow each other too much to estimate, the engine folds the work with less noise, to learn by how
    much. The replay must then only estimate what the noise changes about that.
    """
    draws = _draws(score, noise)
    if (played := _checked(score, draws, {}, {})) or noise is None:
        return played
    for less in [None, noise.steady()] if noise.is_random and noise.noise.stragglers else [None]:
        if run := fold_with(less):
            known = _lost_in(run, score)
            crowded = crowding(Pass(score, _draws(score, less), known))
            usual: Delays = {op: crowded[op] for op in score.meetings if op in crowded}
            if played := _checked(score, draws, known, usual):
                return played
    return None


def _draws(score: Score, noise: NoisyRoles | None) -> dict[ScorePart, Draws]:
    return {part: Draws.of(part, noise) for part in score.parts}


def _checked(score: Score, draws: dict[ScorePart, Draws], known: Delays, usual: Delays) -> Pass | None:
    """Replay with the `known` delays of collectives, which hold the `usual` crowding. None if it is in doubt.

    The first pass has no other delays. The second adds those that are estimated from the first, and is the answer.
    """
    played = Pass(score, draws, known)
    first, makespan = played.finishes, played.makespan
    allowed = 0.8 * score.tolerance * makespan - _left_out(score)
    crowded = _total(crowding(played), {op: -delays for op, delays in usual.items()})
    if allowed < 0 or makespan > LONGEST_S * PS or any(_is_in_doubt(op, crowded[op], played) for op in crowded):
        return None
    if any(_stretched_spread(op, known[op], played) > allowed for op in score.meetings if op in known):
        return None
    if any(_may_drift(op, played) for op in score.meetings if op in crowded or op in known or not op.is_exact):
        raise Irregular
    corrections = _corrections(played)
    if sum(np.abs(each).max(axis=1).sum() for each in _total(crowded, corrections).values()) <= allowed / 8:
        return played  # even one after another, they would hardly matter
    del played  # two passes may not fit in memory
    if crowded and any(each.min() < 0 for each in corrections.values()):  # two doubts must not cancel
        first = np.array([first, Pass(score, draws, _total(known, corrections)).finishes])
    played = Pass(score, draws, _total(known, corrections, crowded))
    doubt = np.abs(played.finishes - first).max()
    if doubt > allowed and not known and any(type(op) is Sending for op in crowded):
        # Among writes alone the estimate is good, so it may make any difference, if it is the same a second time.
        among_writes = crowding(played, score.post.sendings)
        doubt = np.abs(played.finishes - Pass(score, draws, _total(corrections, among_writes)).finishes).max()
    return played if doubt <= allowed else None


def _total(*several: Delays) -> Delays:
    ops = dict.fromkeys(op for delays in several for op in delays)
    return {op: sum(delays[op] for delays in several if op in delays) for op in ops}  # type: ignore[misc]


def _left_out(score: Score) -> float:
    """Bound what no pass plays: how a policy's reaction varies, and that writes take memory bandwidth from kernels."""
    totals = []
    for part in score.parts:
        uses_memory = any(getattr(op, "memory", 0) for op in part.ops)
        for_a_byte = 2 * PS / part.card.require("memory_bandwidth") if uses_memory else 0
        doubts: dict[object, float] = {op: op.reaction.doubt for op in part.rows_of if type(op) is Awaiting}
        doubts |= {op: op.write.bytes * for_a_byte for op in part.rows_of if type(op) is Sending}
        totals.append(sum(doubt * len(part.rows_of[op]) for op, doubt in doubts.items()))
    return 2 * max(totals)  # a chain may also pass through other parts, on its way there and back


def _is_in_doubt(op: Meeting | Sending, delays: Floats, played: Pass) -> bool:
    """A collective that is long enough to be noticed must be within five tolerances of its own time."""
    is_noticed = op.duration + delays > NOTICED * played.makespan
    return type(op) is Meeting and bool(
        (is_noticed & (np.abs(delays) > 5 * played.score.tolerance * op.duration)).any()
    )


def _stretched_spread(meeting: Meeting, delays: Floats, played: Pass) -> float:
    """A delay is added to all ranks alike. Really it stretches the call, and so also how far apart its ranks end."""
    call = int(delays.max(axis=1).argmax())
    spread = np.ptp(meeting.ends(played.starts_of(meeting)[call]), axis=0)
    return float((spread * np.abs(delays[call]) / np.maximum(meeting.duration, 1)).max())


def _may_drift(meeting: Meeting, played: Pass) -> bool:
    """Ranks that drift apart compute while the others send, which can save a third of their calls' time."""
    is_long = meeting.count * meeting.duration.max() > played.score.tolerance * played.makespan
    return is_long and meeting.drifts_apart


def _corrections(played: Pass) -> Delays:
    """Where a meeting only approximates what skew does, solve a few calls in earnest, and take their mean error."""
    found: Delays = {}
    negligible = _NEGLIGIBLE * played.score.tolerance * played.makespan
    for meeting in played.score.meetings:
        if not meeting.is_exact:
            starts = played.starts_of(meeting)
            if np.minimum(np.ptp(starts, axis=1), meeting.duration).max(axis=1).sum() > negligible:
                calls, ranks, groups = starts.shape
                count = min(max(_SPOT_CHECKS, _SPOT_RANKS // ranks), calls * groups)
                spots = zip(np.linspace(0, calls - 1, count).round().astype(int), np.arange(count) % groups)
                errors = [_error(meeting, starts, call, group, played) for call, group in spots]
                found[meeting] = np.full((calls, groups), np.rint(np.mean(errors)))
    return found


def _error(meeting: Meeting, starts: Floats, call: int, group: int, played: Pass) -> float:
    """Give by how much later the group would really meet again, if its ranks then worked as before its other calls."""
    true, ours = meeting.true_ends(starts[call, :, group], group), meeting.ends(starts[call])[:, group]
    duration, tolerance = meeting.duration[group], played.score.tolerance
    is_off_itself = duration > NOTICED * played.makespan and abs(true.max() - ours.max()) > 3 * tolerance * duration
    if is_off_itself or np.abs(true - ours).max() > tolerance / 2 * played.makespan:
        raise Irregular
    later = starts[(call + 1 + np.arange(16)) % len(starts), :, group]
    return float(((true + later).max(axis=1) - (ours + later).max(axis=1)).mean())


def _lost_in(run: Run, score: Score) -> Delays:
    """Give what the collectives lost to sharing in the engine's run of the same work."""
    known: Delays = {}
    for meeting in score.meetings:
        part, seat = next(iter(meeting.seats.items()))
        stream, positions = part.order.position_of(seat.rows)
        columns = np.unique(seat.group, return_index=True)[1]
        played, column_of = np.unique(run.played_as[part.places[columns]], return_inverse=True)
        actors = [run.gpus[score.network.gpus[place]].streams[stream] for place in played.tolist()]
        runs = [[actor.details[at][0].run for actor in actors] for at in positions.tolist()]
        own = np.array([[max(each.finishes) - each.last_start for each in row] for row in runs])
        if (lost := own[:, column_of] - meeting.duration).any():
            known[meeting] = lost
    return known
