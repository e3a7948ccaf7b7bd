"""The checks that training and serving share: the model, its number type, and what must divide what."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any

from eidola_lite import units
from eidola_lite.catalog import Accelerator
from eidola_lite.catalog.accelerator import DTYPES
from eidola_lite.errors import InputError, squash, unknown
from eidola_lite.files.disk import exists
from eidola_lite.units.arguments import boolean, choice
from eidola_lite.workloads.base import Common, Keys, at_least_one, choice_of, count_of, with_keys
from eidola_lite.workloads.transformer.config import read_config
from eidola_lite.workloads.transformer.models import MODELS, Model, uniform
from eidola_lite.workloads.transformer.resizing import needs_experts, resized

_SIZES = ("layers", "hidden", "heads", "kv_heads", "head_size", "ffn", "experts", "experts_per_token")
GPUS_IN_A_NODE = 8


class ModelKeys(Common, total=False):
    """The keys that change a model's sizes.

    Args:
        layers: The number of layers. This and the following change the `model`.
        hidden: The width of the hidden state.
        heads: Of attention.
        kv_heads: The heads of keys and values.
        head_size: The width of a head.
        ffn: The width of the feed-forward block, or of one expert.
        gated: Whether that block has a third matrix, as in SwiGLU.
        vocabulary: Its size. Zero leaves out the embedding and the head.
        experts: In each layer.
        experts_per_token: How many of them each token goes to.
    """

    layers: int | None
    hidden: int | None
    heads: int | None
    kv_heads: int | None
    head_size: int | None
    ffn: int | None
    gated: bool | None
    vocabulary: int | None
    experts: int | None
    experts_per_token: int | None


with_model_keys = with_keys(ModelKeys, dict.fromkeys([*_SIZES, "gated", "vocabulary"]))


def checked(keys: Keys, counts: Iterable[str], flags: Iterable[str] = (), **choices: Iterable[str]) -> dict[str, Any]:
    """Check the values of those of the named keys that are given. Each of `choices` lists what its key may be."""
    checks: dict[str, Callable[[Any, str], Any]] = dict.fromkeys(counts, at_least_one)
    checks |= dict.fromkeys(flags, boolean) | {name: partial(choice, known=known) for name, known in choices.items()}
    return {name: check(keys[name], name) for name, check in checks.items() if keys.get(name) is not None}


def divisors(number: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


def nearest(wanted: float, values: Iterable[int]) -> str:
    """The values next below and next above, as in '4 or 8'."""
    values = list(values)
    below = max((each for each in values if each <= wanted), default=None)
    above = min((each for each in values if each > wanted), default=None)
    return " or ".join(str(each) for each in (below, above) if each)


def nearest_multiples(wanted: float, step: int) -> str:
    below = int(wanted // step) * step
    return nearest(wanted, [below, below + step])


def model_of(keys: Keys) -> Model:
    """The model that `model` names, with the sizes that the other keys change."""
    given = checked(keys, _SIZES, ["gated"])
    if keys.get("vocabulary") is not None:
        given["vocabulary"] = units.whole(keys["vocabulary"], "vocabulary", most=2**40)
    if keys.get("model") is None and "hidden" in given:
        heads = given.get("heads", max(given["hidden"] // given.get("head_size", 128), 1))
        is_gpt = not given.get("gated", False)
        base = uniform(32, given["hidden"], heads, heads, 4 * given["hidden"], 50257, gated=False, tied=is_gpt)
    else:
        base = _named(keys.get("model") or "llama3-8b")
    return resized(base, given)


def _named(name: Any) -> Model:
    for known, model in MODELS.items():
        if squash(known) == squash(str(name)):
            return model
    if isinstance(name, str | os.PathLike) and (exists(name) or str(name).lower().endswith((".json", ".json.gz"))):
        return read_config(name)
    raise InputError(f"{unknown('model', name, MODELS)} The path of a config.json works too")


@lru_cache(maxsize=64)
def tensor_widths(model: Model) -> tuple[int, ...]:
    """Each GPU gets whole heads, and either whole KV heads or a copy of one."""
    widths = divisors(math.gcd(*(mixer.heads for mixer in model.mixers)) or model.hidden)
    kv_heads = {mixer.kv_heads for mixer in model.mixers}
    return tuple(each for each in widths if all(count % each == 0 or each % count == 0 for count in kv_heads))


def widest_tensor(model: Model, room: int) -> int:
    """The largest tensor group that the model allows, and that divides both `room` GPUs and a node."""
    return max(each for each in tensor_widths(model) if math.gcd(room or 1, GPUS_IN_A_NODE) % each == 0)


def check_tensor(model: Model, tensor: int) -> None:
    if tensor not in (widths := tensor_widths(model)):
        heads = [f"{mixer.heads} heads" for mixer in model.mixers if mixer.heads % tensor]
        heads += [
            f"{each.kv_heads} KV heads" for each in model.mixers if each.kv_heads % tensor and tensor % each.kv_heads
        ]
        what = heads[0] if heads else f"hidden size of {model.hidden}"
        raise InputError(
            f"tensor ({tensor} GPUs) does not divide the model's {what}. Use tensor={nearest(tensor, widths)}"
        )


def experts_layout(keys: Keys, model: Model) -> tuple[int, float]:
    """The values of `expert` and `expert_skew`."""
    expert = count_of(keys, "expert") or 1
    skew = units.number(keys.get("expert_skew") or 0, "expert_skew")
    if expert > 1 and not model.has_experts:
        raise needs_experts("expert", "1")
    if skew and not model.has_experts:
        raise needs_experts("expert_skew", "0")
    if expert > model.experts:
        raise InputError(f"expert ({expert}) exceeds the model's experts. Use expert={model.experts} or fewer")
    if skew and expert == 1:
        raise InputError("expert_skew has no effect while every GPU holds all experts. Use expert=2 or more")
    if skew > expert - 1:
        raise InputError(f"at expert_skew={expert - 1} one of {expert} GPUs already gets every token. Use that or less")
    return expert, skew


def is_at_peak(keys: Keys) -> bool:
    return choice_of(keys, "efficiency", ("measured", "peak")) == "peak"


def check_dtype(card: Accelerator, dtype: str | None) -> None:
    if dtype is None or getattr(card, f"{dtype}_flops"):
        return
    if others := [each for each in ("bf16", "fp16", *DTYPES) if getattr(card, f"{each}_flops")]:
        raise InputError(
            f"the {card.name} has no {dtype}. Use dtype={' or '.join(dict.fromkeys(others))}, or give it a peak with "
            f"the accelerator {card.name}:{dtype}_flops=..."
        )
    card.peak(dtype)  # says how to supply a peak
