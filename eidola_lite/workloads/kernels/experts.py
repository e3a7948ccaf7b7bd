"""The exchange of tokens around a layer of experts, in the shape of DeepEP's kernels.

Each pair of GPUs exchanges the mean number of tokens, which need not be whole.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

from eidola_lite import units
from eidola_lite.errors import InputError
from eidola_lite.profiles import Compute, Fence, Kernel, Phase, Read, Wait, Write
from eidola_lite.profiles.context import BuildContext
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.limits import check_all_pairs_at_once, check_size
from eidola_lite.units.arguments import choice
from eidola_lite.workloads.base import Builder, Common, at_least_one, workload
from eidola_lite.workloads.kernels.ranks import Rank, Team, fewest_slots, grid_sync_s
from eidola_lite.workloads.kernels.routing import Routing, skewed, token_bytes

_CHANNELS = 24
"""The workgroups of the throughput mode."""
_WARP_BYTES = 32 * 16
"""What the threads of a warp load at once."""
_CHUNKS = 4
"""Assumed: the pieces in which a workgroup's tokens cross the network, so that forwarding overlaps with that."""


@workload
def moe_exchange(
    step: str = "dispatch",
    mode: str = "low_latency",
    tokens: int | None = None,
    *,
    hidden: int = 7168,
    experts: int = 256,
    experts_per_token: int = 8,
    nodes_per_token: int = 4,
    workgroups: int | None = None,
    expert_skew: float = 0,
    **common: Unpack[Common],
) -> Builder:
    """Every GPU sends its tokens to the GPUs of their experts, or gets the experts' answers back.

    The default sizes are DeepSeek-V3's.

    Args:
        step: `dispatch` sends the tokens, in FP8. `combine` brings the answers back, in BF16.
        mode: `low_latency` sends a copy straight to each expert, from all compute units. `throughput` uses few,
            and sends one copy to each node, which passes one on to each of its GPUs that needs it.
        tokens: On each GPU. By default 128 for low latency, and 4,096 for throughput.
        hidden: The numbers in a token.
        experts: On all the GPUs together.
        experts_per_token: How many of them each token goes to.
        nodes_per_token: The most nodes that hold a token's experts. It saves copies in the throughput mode.
        workgroups: By default one for each compute unit for low latency, and 24 for throughput.
        expert_skew: The first GPU's experts get this share more tokens than the mean: 0.5 is half as many again.

    Example:
        >>> result = el.simulate(moe_exchange("combine", tokens=16), "dgx-h100")
        >>> round(result.bytes_sent / 1e6)  # 8 GPUs x 16 tokens x 8 experts x 14 kB, of which 7/8 leave
        13
    """
    step, mode = choice(step, "step", ["dispatch", "combine"]), choice(mode, "mode", ["low_latency", "throughput"])
    if tokens is None:
        tokens = 128 if mode == "low_latency" else 4096
    layer = _ExpertLayer(
        is_dispatch=step == "dispatch",
        tokens=at_least_one(tokens, "tokens"),
        hidden=at_least_one(hidden, "hidden"),
        experts=at_least_one(experts, "experts"),
        picks=at_least_one(experts_per_token, "experts_per_token"),
        nodes_per_token=at_least_one(nodes_per_token, "nodes_per_token"),
        skew=units.number(expert_skew, "expert_skew"),
    )
    if layer.picks > layer.experts:
        raise InputError(f"experts_per_token is {layer.picks}, and there are only {layer.experts} experts")
    count = None if workgroups is None else at_least_one(workgroups, "workgroups")

    def build(context: BuildContext) -> ProfileData:
        team = Team.by_node(context.topology, context.gpus)
        if layer.skew > team.size - 1:
            raise InputError(f"expert_skew is at most {team.size - 1} here, which gives one GPU all the tokens")
        slots = fewest_slots(context, team.gpus)
        if mode == "low_latency":
            if context.is_noisy or layer.skew:
                check_all_pairs_at_once(team.size, "Use fewer GPUs, no skew, jitter or expert_skew, or all_to_all")
            kernel: _LowLatency | _Throughput = _LowLatency(layer, team, count or slots, grid_sync_s(context))
        else:
            kernel = _Throughput(layer, team, count or min(slots, _CHANNELS), grid_sync_s(context), _load_s(context))
        check_size(team.size * kernel.writes(), "writes", "Use fewer GPUs or workgroups, or all_to_all")

        def work(me: Rank) -> list[Phase]:
            return [*kernel.preparation(me), Kernel(kernel.workgroups(me), name=step)]

        return team.each_its_own(work, "Use fewer GPUs, or no expert_skew") if layer.skew else team.same_on_all(work)

    return build


def _load_s(context: BuildContext) -> float:
    """What a warp waits for one load. On a bare machine that is free."""
    return context.topology.accelerator(context.gpus[0]).read_latency if context.topology.network.device else 0.0


@dataclass(frozen=True)
class _ExpertLayer:
    is_dispatch: bool
    tokens: int
    hidden: int
    experts: int
    picks: int
    nodes_per_token: int
    skew: float

    @property
    def token_bytes(self) -> float:
        return token_bytes(self.hidden, 1 if self.is_dispatch else 2)


@dataclass(frozen=True)
class _Mode:
    """What the two modes share."""

    layer: _ExpertLayer
    team: Team
    count: int
    grid_sync_s: float

    @cached_property
    def routing(self) -> Routing:
        layer, ranks = self.layer, self.team.size
        loads = skewed((1.0,) * ranks, layer.skew)
        return Routing(layer.experts, layer.picks, layer.nodes_per_token, self.team.per_node, loads)

    def send(
        self, me: Rank, steps: Iterable[int], tokens_of: Callable[[int], float], flag: str | None = None
    ) -> list[Phase]:
        """Tokens for some peers. `tokens_of` gives their number, from the rank at the experts' end."""
        by_size = defaultdict(list)
        for step in steps:
            holder = self.team.rank_after(me.number, step) if self.layer.is_dispatch else me.number
            by_size[math.ceil(tokens_of(holder) * self.layer.token_bytes)].append(step)
        return [Write(me.peers(same), size, flag, name="tokens") for size, same in by_size.items()]

    def preparation(self, me: Rank) -> list[Phase]:
        """The kernels that run before the one that moves the tokens."""
        return []

    def grid_sync(self) -> list[Phase]:
        return [Compute(self.grid_sync_s, name="grid sync")] if self.grid_sync_s else []


class _LowLatency(_Mode):
    """Each workgroup serves some of one peer's experts, or all those of several peers."""

    def writes(self) -> int:
        """About how many writes one GPU makes."""
        return 2 * max(self.count, self.team.size)

    def workgroups(self, me: Rank) -> list[list[Phase]]:
        per_peer = max(min(self.count, self.layer.experts) // self.team.size, 1)
        pieces = [step for step in range(self.team.size) for _ in range(per_peer)]
        count = min(self.count, len(pieces))
        return [self._workgroup(me, f"count{number}", pieces[number::count], per_peer) for number in range(count)]

    def _workgroup(self, me: Rank, flag: str, steps: list[int], per_peer: int) -> list[Phase]:
        layer = self.layer
        copies = layer.tokens * layer.picks / per_peer
        own_tokens = layer.tokens * len(steps) / per_peer / self.team.size
        phases: list[Phase] = [Read(me.itself, name="routing")]
        if layer.is_dispatch:
            phases.append(Compute(bytes=own_tokens * (2 * layer.hidden + layer.token_bytes), name="to FP8"))
        phases += self.grid_sync()

        if remote := [step for step in steps if step]:
            phases += self.send(me, remote, lambda rank: copies * self.routing.share(rank))
            # A NIC delivers its writes in order, so there the count need not wait for the tokens to land.
            phases.append(Fence(until="landed" if min(remote) < self.team.per_node else "left"))
            phases += [Write(me.peers(remote), flag=flag, name="count"), Wait(flag, len(remote))]

        phases += self.grid_sync()
        if layer.is_dispatch:
            received = copies * self.routing.share(me.number) * len(steps)
            return [*phases, Compute(bytes=2 * received * layer.token_bytes, name="pack")]
        return [*phases, Compute(bytes=own_tokens * (layer.picks + 1) * layer.token_bytes, name="add up")]


@dataclass(frozen=True)
class _Throughput(_Mode):
    """Each workgroup takes its share of the tokens over two legs: along its rail, and within the node.

    Receivers empty their queues as these fill, which takes no time of its own here.
    """

    load_s: float

    def preparation(self, me: Rank) -> list[Phase]:
        """Buffers are sized to fit, so the GPUs first tell each other their counts, along the same two legs."""
        team, phases = self.team, self.grid_sync()
        for name, steps in ("rail", range(team.per_node, team.size, team.per_node)), ("node", range(1, team.per_node)):
            if steps:
                phases += [Write(me.peers(steps), flag=f"counts.{name}", name="count")]
                phases += [Wait(f"counts.{name}", len(steps))]
        return [Kernel([[Read(me.itself, name="routing"), *phases, *self.grid_sync()]], name="notify")]

    def writes(self) -> int:
        """About how many writes one GPU makes."""
        return self.count * _CHUNKS * (self.team.nodes + self.team.per_node)

    def workgroups(self, me: Rank) -> list[list[Phase]]:
        return [self._workgroup(me, f"channel{number}") for number in range(self.count)]

    def _workgroup(self, me: Rank, flag: str) -> list[Phase]:
        team, routing = self.team, self.routing
        chunks = _CHUNKS if team.nodes > 1 and team.per_node > 1 else 1
        tokens = self.layer.tokens / self.count / chunks

        legs = [
            ("rail", range(team.per_node, team.size, team.per_node), lambda rank: tokens * routing.for_node(rank)),
            ("node", range(1, team.per_node), lambda rank: tokens * routing.for_gpu(rank)),
        ]
        legs = [leg for leg in (legs if self.layer.is_dispatch else legs[::-1]) if leg[1]]

        phases: list[Phase] = [Read(me.itself, name="routing"), *self.grid_sync()]
        # Each leg is one chunk behind the leg before, so both are busy at once.
        for turn in range(chunks + len(legs) - 1):
            for leg, (name, steps, tokens_of) in enumerate(legs):
                if 0 <= (chunk := turn - leg) < chunks:
                    if leg:
                        phases.append(Wait(f"{flag}.{legs[0][0]}{chunk}", len(legs[0][1])))
                    phases += self.send(me, steps, tokens_of, f"{flag}.{name}{chunk}")
        if legs:
            name, steps, _ = legs[-1]
            phases.append(Wait(f"{flag}.{name}{chunks - 1}", len(steps)))
        if not self.layer.is_dispatch and self.load_s:
            # One warp adds up the last token, and waits for each piece twice: from the queue, and for the sum.
            phases.append(Compute(2 * self.load_s * self.layer.token_bytes / _WARP_BYTES, name="add up"))
        return phases
