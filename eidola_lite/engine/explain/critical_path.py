"""The chain of causes that ends at the makespan, found by walking back from it.

A *rival* is another chain that joins this one, and was done a little earlier. If it nearly ties with a stretch of the
critical path, then shortening that stretch would save little, since the rival would be the limit next. So the two
share the blame: the rival's terms take up to half of the time in which the two differ.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from eidola_lite.collectives.matching import Matching
from eidola_lite.engine.explain.ties import NEAR_TIE, share_of_second
from eidola_lite.engine.explain.walk import Chain, Piece, Rival, Walk
from eidola_lite.engine.stream import Actor, PlayedPhase

if TYPE_CHECKING:
    from eidola_lite.engine.run import Run

_MOST_STEPS_OF_A_RIVAL = 1_000
_MOST_STEPS_OF_ALL_RIVALS = 20_000
_MOST_RIVALS_AT_THE_END = 8


def main_chain(run: Run, expanded: Matching | None = None) -> Walk:
    """Walk from the end of the run to its start. `expanded` holds collectives that were played as plain phases."""
    walk = Walk(run, expanded)
    last = max(run.actors(), key=_over_at)
    walk.phases = list(walk.follow(_from_the_end(last, walk)))
    walk.pieces.reverse()
    return walk


def critical_path(run: Run, expanded: Matching | None = None) -> list[Piece]:
    """Give the pieces of the critical path in the order of time, with the blame for near ties shared."""
    return shared_with_rivals(main_chain(run, expanded), _rivals_at_the_end(run))


def shared_with_rivals(walk: Chain[Any], at_the_end: list[Rival]) -> list[Piece]:
    """Give the pieces of a finished walk, of which the rivals that nearly tie have taken their parts."""
    pieces, starts = walk.pieces, [piece.start for piece in walk.pieces]
    rivals = [*at_the_end[: 2 * _MOST_RIVALS_AT_THE_END], *walk.rivals]
    ties = sorted(_near_ties(walk, rivals, starts), key=lambda tie: -tie.amount)
    tie_at: list[_Tie | None] = [None] * len(pieces)
    for tie in ties:
        if not any(tie_at[tie.first : tie.end]):  # no stretch gives its time away twice
            tie_at[tie.first : tie.end] = [tie] * (tie.end - tie.first)
    return [part for piece, tie in zip(pieces, tie_at) for part in (_shared(piece, tie) if tie else [piece])]


def _over_at(actor: Actor) -> int:
    return max(actor.ends[-1], actor.outbox.last_landing)


def _from_the_end(actor: Actor, walk: Walk) -> PlayedPhase | None:
    if actor.ends[-1] < actor.outbox.last_landing:
        return walk.through_transfer(actor, max(actor.outbox.sent, key=lambda transfer: transfer.landed))
    return PlayedPhase(actor, len(actor.phases) - 1)


def _rivals_at_the_end(run: Run) -> list[Rival]:
    """Give the streams that ended last as rivals. Of those with one name and length, which are alike, one is enough."""
    streams = sorted((stream for gpu in run.gpus.values() for stream in gpu.streams), key=_over_at, reverse=True)
    unlike: dict[tuple[str, int], Actor] = {}
    for stream in streams:
        unlike.setdefault((stream.stream, len(stream.phases)), stream)
    rivals = []
    for stream in islice(unlike.values(), _MOST_RIVALS_AT_THE_END):
        rivals.append(Rival(run.makespan, _over_at(stream), partial(_from_the_end, stream)))
        if stream.ends[-1] < _over_at(stream):
            rivals.append(Rival.ending_with(run.makespan, PlayedPhase(stream, len(stream.phases) - 1)))
    return rivals


class _Tie(NamedTuple):
    """The pieces from `first` up to `end` give `amount` picoseconds to a rival."""

    first: int
    end: int
    amount: float
    given: dict[str, float]
    """Each of their terms gives away this share of its time."""
    taken: dict[str, float]
    """Each of the rival's terms gets this share of what is given."""


def _near_ties(main: Chain[Any], rivals: list[Rival], starts: list[int]) -> Iterable[_Tie]:
    on_path, steps = set(main.phases), 0
    for rival in rivals:
        if rival.time < NEAR_TIE * rival.joins_at or steps > _MOST_STEPS_OF_ALL_RIVALS:
            continue
        walk, has_parted = main.branch(rival.time), True
        for count, played in enumerate(walk.follow(rival.first_step(walk))):
            steps += 1
            if played in on_path or count == _MOST_STEPS_OF_A_RIVAL:
                has_parted = played in on_path
                break
        first, end = bisect_left(starts, walk.time), bisect_left(starts, rival.joins_at)
        ours, theirs = _terms(main.pieces[first:end]), _terms(walk.pieces)
        only_ours, only_theirs = ours - theirs, theirs - ours
        if has_parted and (share := share_of_second(only_ours.total(), only_theirs.total())):
            given = {term: share * time / ours[term] for term, time in only_ours.items()}
            taken = {term: time / only_theirs.total() for term, time in only_theirs.items()}
            yield _Tie(first, end, share * only_ours.total(), given, taken)


def _terms(pieces: list[Piece]) -> Counter[str]:
    terms: Counter[str] = Counter()
    for piece in pieces:
        terms[piece.term] += piece.end - piece.start
    return terms


def _shared(piece: Piece, tie: _Tie) -> list[Piece]:
    """Split a piece, so that its end goes to the rival's terms."""
    parts, given, end = [], (piece.end - piece.start) * tie.given.get(piece.term, 0), piece.end
    for term, share in tie.taken.items():
        start = end - int(given * share + 0.5)
        parts.append(piece._replace(start=start, end=end, term=term, what=f"{piece.what}: a chain that nearly ties"))
        end = start
    return [part for part in (piece._replace(end=end), *reversed(parts)) if part.start < part.end]
