"""All that is known of a replay before it is played."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from eidola_lite.collectives.plan import Planner
from eidola_lite.engine.pairs import Pairs
from eidola_lite.engine.scale.colours import Colours, mix
from eidola_lite.engine.scale.groups import Irregular
from eidola_lite.engine.scale.replay.calls import Meeting
from eidola_lite.engine.scale.replay.circles import arrange_meetings
from eidola_lite.engine.scale.replay.messages import Post
from eidola_lite.engine.scale.replay.parts import OwnWork, ScorePart
from eidola_lite.engine.scale.replay.reactions import Reactions
from eidola_lite.engine.tolerance import Leeway
from eidola_lite.profiles.data import ProfileData
from eidola_lite.results.record import Record
from eidola_lite.sync.policy import Policy, in_collectives
from eidola_lite.topology.device import collective_share
from eidola_lite.topology.network import Network
from eidola_lite.units import PS, Floats, Ints

_WORTH_REMEMBERING = 3
"""A stretch of fewer rows is played as soon as it is looked up."""


class Score:
    """It raises `Irregular` for work that cannot be replayed."""

    def __init__(
        self,
        profile: ProfileData,
        network: Network,
        pairs: Pairs,
        planner: Planner,
        policy: Policy,
        tolerance: float | None,
        play: Callable[[ProfileData], Record],
    ) -> None:
        """`play` has the engine play other work on the same machine, with the same policy."""
        self.network, self.pairs, self.planner = network, pairs, planner
        self.tolerance = Leeway(tolerance).tolerance
        if profile.eidolons:  # which pay nothing for their writes
            raise Irregular
        self.policy = in_collectives(policy, network.gpus[0])
        self.parts = [ScorePart(role, network) for role in profile.plain_roles]
        self.meetings = arrange_meetings(self.parts, planner, Leeway(self.tolerance))
        self.post = Post(self.parts, pairs, Reactions(self.parts, play))
        self.loads = {(each, part): self._loads(each, part) for each in self.meetings for part in each.seats}
        self.stretches = {part: _stretches(part) for part in self.parts}

    def _loads(self, meeting: Meeting, part: ScorePart) -> tuple[float, float, Floats]:
        """Give the shares that a collective takes of each GPU: of its compute units, and of its memory twice over.

        The memory serves its polls for as long as it lasts, and its data while its busiest link is busy.
        """
        device, card, seat = self.network.device, part.card, meeting.seats[part]
        bandwidth, gap = (card.memory_bandwidth or np.inf) / PS, self.policy.steady_gap(part.polls.latency)
        received, sent = meeting.bytes_moved
        traffic = (received + sent * (device is not None)) / np.maximum(meeting.busy, 1) / bandwidth
        units = collective_share(card.compute_units, device)
        return units, part.polls.memory_bytes / gap / bandwidth if gap else 0.0, traffic.take(seat.cell)


def _stretches(part: ScorePart) -> tuple[Ints, Colours, np.ndarray]:
    """Cut a part's rows around each that involves another part, and before each that waits for a set time.

    Returns each stretch's first row, a colour for each row at its place there, and whether each stretch can repeat.
    """
    order, rows = part.order, np.arange(len(part.op_of))
    is_own = np.array([type(op) is OwnWork or (type(op) is Meeting and len(op.seats) == 1) for op in part.ops])
    is_alone = ~is_own[part.op_of]
    is_alone[list(order.at)] = True
    is_first = is_alone | np.append(True, is_alone[:-1])
    firsts = np.flatnonzero(is_first)
    first_of = firsts[np.cumsum(is_first) - 1]
    causes = np.where(order.causes >= first_of, rows - order.causes, 0)
    contents = mix(part.op_of, rows - first_of, *causes)
    is_long = np.diff(firsts, append=len(rows)) >= _WORTH_REMEMBERING
    return firsts, contents, is_long & (order.stream[firsts] == order.main)
