"""How much work can be afforded. Anything larger is refused before it is built, with its size and what to change."""

from __future__ import annotations

from eidola_lite.errors import InputError

MOST_PHASES = 20_000_000
"""The most that is built, counting every GPU's."""
MOST_PLAYED = 8_000_000
"""The most phases and writes that are played one by one."""
MOST_YIELDED_BY_ONE, MOST_YIELDED = 1_000_000, 3_000_000
"""Programs are taken to be endless once one stream or workgroup, or all together, have yielded so many phases."""
_SECONDS_EACH, _BYTES_EACH = 30e-6, 750
"""Roughly what each of them takes, as measured on a training step with jitter."""
_SECONDS_TO_SHARE = 7e-6
"""Roughly what a flow costs in sharing links, for each GPU with times of its own, as measured on `moe_exchange`."""


def check_size(count: float, what: str, advice: str) -> None:
    """Refuse work that would take minutes and gigabytes just to build."""
    if count > MOST_PHASES:
        raise InputError(f"this is about {count:,.0f} {what}, and the limit is {MOST_PHASES:,}. {advice}")


def check_playable(count: float, advice: str) -> None:
    """Refuse so many phases and writes that no other GPU can stand for, if playing them is not affordable."""
    if count > MOST_PLAYED:
        raise InputError(
            f"this is about {count:,.0f} phases and writes to play one by one, which would take "
            f"{count * _SECONDS_EACH / 60:,.0f} minutes or more and {count * _BYTES_EACH / 1e9:,.0f} GB. "
            f"The limit is {MOST_PLAYED:,}. {advice}"
        )


def check_yields(count: int, what: str) -> None:
    """Refuse a built-in program that the engine would take for one without an end."""
    if count > MOST_YIELDED_BY_ONE:
        raise InputError(f"this is about {count:,} phases, and the limit is {MOST_YIELDED_BY_ONE:,}. Use fewer {what}")


def check_all_pairs_at_once(gpus: int, advice: str) -> None:
    """Refuse so many GPUs that differ, if each writes to all the others at once.

    Their flows end at different moments, and the links are shared out anew each time, so the cost is cubic.
    """
    if (seconds := gpus**3 * _SECONDS_TO_SHARE) > MOST_PLAYED * _SECONDS_EACH:
        most = int((MOST_PLAYED * _SECONDS_EACH / _SECONDS_TO_SHARE) ** (1 / 3))
        raise InputError(
            f"this is about {gpus * (gpus - 1):,} flows at once among GPUs that all differ. Sharing the links among "
            f"them would take about {seconds / 60:,.0f} minutes, and the limit is {most} GPUs. {advice}"
        )
