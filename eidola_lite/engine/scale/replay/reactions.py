"""How the policy waits, as a replay needs to know it. The engine plays a few waits of each kind to find out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

import numpy as np

from eidola_lite.engine.paths import PLAIN
from eidola_lite.engine.scale.replay.parts import ScorePart
from eidola_lite.profiles import Idle, Phase, Wait, Write
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.roles import shared_work
from eidola_lite.results.columns import Columns, rows_of
from eidola_lite.results.record import Record
from eidola_lite.units import Floats

_LENGTHS_S = (0, 1.3e-6, 1.7e-5, 1.9e-4, 2.3e-3, 2.9e-2, 3.1)
"""No round numbers, with which polling could keep step."""


class Reaction:
    """One kind of wait ends `at_once` after its start or `late` after the landing, give or take the `doubt`."""

    def __init__(self, tried: Columns) -> None:
        """`tried` has the record's rows for waits of rising lengths. The first found its flag there."""
        self._tried = tried
        self.at_once, *others = (tried["wait"] - tried["held_up"]).tolist()
        self.late, self.doubt = round(np.mean(others)), max(others) - min(others)

    def count(self, name: str, held_up: Floats) -> Floats:
        """Give a column of the record, such as `poll_reads`, for waits that are held up for so long."""
        lengths, counts = self._tried["held_up"], self._tried[name]
        beyond = np.maximum(held_up - lengths[-1], 0) * (counts[-1] - counts[-2]) / (lengths[-1] - lengths[-2])
        return np.rint(np.interp(held_up, lengths, counts) + beyond)


class Reactions:
    """Those of all kinds of wait. A policy may go by the flag's name, and its times go by the accelerator."""

    def __init__(self, parts: list[ScorePart], play: Callable[[ProfileData], Record]) -> None:
        self._found: dict[tuple[int, str, int], Reaction] = {}
        for card, part in {id(part.card): part for part in parts}.items():
            phases = (phase for each in parts if id(each.card) == card for _, phase in each.order.kinds)
            if kinds := sorted({(phase.flag, phase.waiters) for phase in phases if type(phase) is Wait}):
                table = play(_trials(part.role.gpus[0], kinds)).table("phases")
                for kind, rows in zip(kinds, np.flatnonzero(table["op"] == Wait.op).reshape(len(kinds), -1)):
                    self._found[card, *kind] = Reaction(rows_of(table, rows))

    def to(self, wait: Wait, part: ScorePart) -> Reaction:
        return self._found[id(part.card), wait.flag, wait.waiters]


def _trials(gpu: int, kinds: list[tuple[str, int]]) -> ProfileData:
    """One stream waits again and again, and another raises the flag ever later."""
    waits: list[Phase] = []
    writes: list[Phase] = []
    counts: Counter[str] = Counter()
    for flag, waiters in kinds:
        for length_s in _LENGTHS_S:
            counts[flag] += 1
            writes += Idle(length_s, after=[len(waits) - 2] if waits else []), Write(gpu, 0, flag, channel=PLAIN)
            waits += Idle("1ns"), Wait(flag, counts[flag], waiters, id=len(waits))
    return ProfileData(shared_work({gpu: {"waits": waits, "writes": writes}}))
