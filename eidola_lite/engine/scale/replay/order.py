"""One role's phases, of all its streams, in an order in which each comes after those that it waits for."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import accumulate, chain

import numpy as np

from eidola_lite.engine.scale.groups import Irregular
from eidola_lite.profiles import Collective, Compute, Fence, Idle, Launch, Phase, Wait, Write
from eidola_lite.profiles.streams import Streams
from eidola_lite.units import PS, Ints

_ANYWHERE, _ON_ONE_STREAM = {Collective, Idle, Launch}, {Compute, Fence, Wait, Write}
_LABELS = ("id", "after", "at", "count")


class Order:
    """A *row* is a place in that order. The main stream is the one that computes, writes and waits.

    A phase of any other stream comes as early as it can, so a kernel is played after all that runs beside it.
    """

    def __init__(self, streams: Streams) -> None:
        listed, lengths = list(chain(*streams.values())), list(map(len, streams.values()))
        stream = np.repeat(np.arange(len(lengths)), lengths)
        objects = np.fromiter(map(id, listed), np.int64, len(listed)) * len(lengths) + stream
        _, firsts, object_of = np.unique(objects, return_index=True, return_inverse=True)
        self.streams, self.kinds = list(streams), list[tuple[int, Phase]]()
        """A *kind* is a stream's number and a phase, whatever its labels."""
        kind_of_object, is_labelled = self._sort_into_kinds(listed, stream, firsts)
        self.main = _main_stream(self.kinds)

        labelled = np.flatnonzero(is_labelled[object_of]).tolist()
        position_of = {listed[at].id: at for at in labelled}
        after = {at: [position_of[label] for label in listed[at].after] for at in labelled if listed[at].after}
        bounds = list(accumulate(lengths, initial=0))
        positions = _in_order(list(map(range, bounds, bounds[1:])), self.main, after)
        self.position, self.row_of = positions, np.argsort(positions)
        """From each row to its phase's place in the profile, which lists them stream by stream; and back."""
        self.phases = [listed[at] for at in positions.tolist()]
        self.stream, self.kind = stream[positions], kind_of_object[object_of][positions]

        previous = np.roll(self.row_of, 1)
        previous[bounds[:-1]] = -1
        self.causes = np.full((1 + max(map(len, after.values()), default=0), len(listed)), -1)
        """For each row, the one before it on its stream and then those of its `after`. -1 is the GPU's start."""
        self.causes[0] = previous[positions]
        row_of = self.row_of.tolist() if after else []
        self.after = {row_of[at]: [row_of[each] for each in earlier] for at, earlier in after.items()}
        for row, earlier in self.after.items():
            self.causes[1 : 1 + len(earlier), row] = earlier
        self.last_rows = self.row_of[np.array(bounds[1:]) - 1]
        self.at = {self.row_of.item(at): round(time * PS) for at in labelled if (time := listed[at].at)}

    def last_main(self, end: int) -> int:
        """Give the last row of the main stream before `end`."""
        return next(row for row in range(end - 1, -1, -1) if self.stream.item(row) == self.main)

    def position_of(self, rows: Ints) -> tuple[int, Ints]:
        """Give the stream of some rows, and their positions in it."""
        stream = self.stream.item(rows[0])
        return stream, np.cumsum(self.stream == stream)[rows] - 1

    def _sort_into_kinds(self, listed: list[Phase], stream: Ints, firsts: Ints) -> tuple[Ints, np.ndarray]:
        numbers: dict[Hashable, int] = {}
        kinds, is_labelled = np.zeros(len(firsts), np.int64), np.zeros(len(firsts), bool)
        for number in np.argsort(firsts).tolist():
            phase, own = listed[at := firsts.item(number)], stream.item(at)
            key = own, type(phase), *[setting for setting in vars(phase).items() if setting[0] not in _LABELS]
            if key not in numbers:
                numbers[key] = len(self.kinds)
                self.kinds.append((own, phase))
            kinds[number], is_labelled[number] = numbers[key], bool(phase.id or phase.after or phase.at)
        return kinds, is_labelled


def _main_stream(kinds: list[tuple[int, Phase]]) -> int:
    mains = {stream for stream, phase in kinds if type(phase) in _ON_ONE_STREAM}
    if len(mains) > 1 or not {type(phase) for _, phase in kinds} <= _ANYWHERE | _ON_ONE_STREAM:
        raise Irregular
    return min(mains, default=0)


def _in_order(streams: list[range], main: int, after: dict[int, list[int]]) -> Ints:
    """Give the positions in playing order. A phase beside the main stream follows the last there that it needs."""
    own, others = streams[main], {number: each for number, each in enumerate(streams) if number != main}
    anchors: dict[int, int] = {}
    while others:
        placed = len(anchors)
        for number, rest in list(others.items()):
            for at in rest:
                needed = after.get(at, []) + [at - 1] * (at > streams[number].start)
                if not all(each in own or each in anchors for each in needed):
                    others[number] = range(at, rest.stop)
                    break
                anchors[at] = max([anchors.get(each, each) for each in needed], default=-1)
            else:
                del others[number]
        if len(anchors) == placed:
            raise Irregular
    if any(anchors.get(each, each) >= at for at, needed in after.items() if at in own for each in needed):
        raise Irregular
    positions = np.array([*own, *anchors], np.int64)
    return positions[np.argsort(np.array([*own, *anchors.values()]), kind="stable")]
