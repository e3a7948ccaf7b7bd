"""A model small enough for hand arithmetic, and a machine for it."""

import eidola_lite as el

SMALL = {"hidden": 1024, "heads": 8, "layers": 4, "vocabulary": 0}
WITH_EXPERTS = SMALL | {"experts": 8, "experts_per_token": 2}
TOKEN_CACHE = 4 * 2 * 1024 * 2
"""The bytes of a token's keys and values, in 4 layers and 16 bits."""


def machine(gpus=1, bandwidth="400GB/s", **keys):
    return el.load_topology(f"switch:gpus={gpus},bandwidth={bandwidth},latency=1us,accelerator=H100", **keys)


def serve(topology=None, sync="spin", **keys):
    return el.simulate(el.workloads.llm_serving(**SMALL | keys), topology or machine(), sync)


def most_at_once(starts, ends):
    """The most intervals that are open together. One that ends makes way for one that starts in the same instant."""
    return max(((starts <= start) & (ends > start + 1e-9)).sum() for start in starts)
