"""Make a model's layers from its config's entries."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from eidola_lite import units
from eidola_lite.errors import InputError, counted, quoted
from eidola_lite.files.documents import as_list, as_mapping
from eidola_lite.workloads.transformer.config.entries import Entries
from eidola_lite.workloads.transformer.mixers import Attention, Latent, Mixer, Recurrence, Sparsity
from eidola_lite.workloads.transformer.models import Experts, FeedForward, Layer, Model

_MOST_LAYERS = 10_000
_KINDS = {
    **dict.fromkeys(["full_attention", "attention", "global", "*"], "full"),
    **dict.fromkeys(["sliding_attention", "local"], "windowed"),
    "chunked_attention": "chunked",
    **dict.fromkeys(["indexed_attention", "deepseek_sparse_attention", "minimax_m3_sparse"], "sparse"),
    **dict.fromkeys(["linear_attention", "mamba", "M"], "recurrent"),
    **dict.fromkeys(["mlp", "-"], "dense"),
    **dict.fromkeys(["moe", "E"], "experts"),
}
"""The kind of layer that each word or letter of a config stands for. The last two have no mixer."""
_UNMODELLED = "which cannot be modelled. To treat it as a plain decoder, give its sizes as keys (layers=, hidden=, ...)"
_HAS_EXPERTS = {"sparse": True, "moe": True, "1": True, "dense": False, "0": False}
_HAS_INDEXER = {"full": True, "F": True, "shared": False, "S": False}


def decoder_of(config: Entries) -> Model:
    kinds = _kinds(config)
    count, hidden = len(kinds), config.size("hidden")
    if config.size("embedding_size", hidden) != hidden:
        raise InputError(f"its {config.key('embedding_size')} is not its hidden size, which cannot be modelled")
    routed, indexed = _routed(config, count), _indexed(config, count) if "sparse" in kinds else [False] * count
    overrides = _overrides(config)
    first_cacheless = count - config.size("cacheless_layers", 0)
    layers = []
    for place, kind in enumerate(kinds):
        own, is_cacheless = config.overridden(overrides.get(place, {})), place >= first_cacheless
        if kind in ("dense", "experts"):
            layers.append(_feed_forward(own, is_routed=kind == "experts", is_cacheless=False))
            continue
        blocks = Layer() if own.flag("one_part") else _feed_forward(own, routed[place], is_cacheless)
        layers.append(replace(blocks, mixer=_mixer(own, kind, indexed[place], is_cacheless)))
    lookups = hidden * config.size("positions") if "positions" in config.family else 0
    if width := config.size("layer_embedding", 0):
        lookups += count * width * config.size("layer_vocabulary")
    if len({(each.experts.count, each.experts.per_token) for each in layers if each.experts}) > 1:
        raise InputError("its layers differ in their numbers of experts, which cannot be modelled")
    return Model(hidden, config.size("vocabulary"), tuple(layers), config.flag("tied"), lookups)


def _each_layer(config: Entries, name: str, meanings: Mapping[str, Any], count: int | None) -> list[Any]:
    """Return what each entry of a list, or each letter of a word, means. There is one for each of `count` layers."""
    key, value = config.key(name), config.get(name)
    words = [str(each).removesuffix(".0") for each in (value if isinstance(value, str) else as_list(value, key))]
    if (strange := next((word for word in words if word not in meanings), None)) is not None:
        raise InputError(f"its {key} has {counted(words.count(strange), f'{quoted(strange)} layer')}, {_UNMODELLED}")
    if count is not None and len(words) < count:
        raise InputError(f"its {key} describes {counted(len(words), 'layer')}, and its {config.key('layers')} {count}")
    return [meanings[word] for word in words[:count]]


def _kinds(config: Entries) -> list[str]:
    """Return each layer's kind, from whichever way the config has to say it."""
    # Where a layer is a mixer or a block alone, the list alone says how many there are.
    count = None if "layer_letters" in config.family else config.size("layers")
    if (count or 0) > _MOST_LAYERS:
        raise InputError(f"{config.key('layers')} is {count:,}, and the limit is {_MOST_LAYERS:,}")
    has_window = config.flag("has_window", default=True) & bool(config.size("window", 0))
    other = config.get("other_layers") or "windowed"
    meanings = {word: kind for word, kind in _KINDS.items() if kind != "recurrent" or config.get("recurrence")}
    lists = {
        "layer_types": meanings,
        "layer_letters": meanings,
        "full_flags": {"1": "full"} | ({"0": other} if other == "recurrent" else {}),
        "windowed_flags": {"0": "full", "1": "windowed"},
        "sparse_flags": {"0": "full", "1": "sparse"},
    }
    config.accept(*lists, "layers", "full_layers", "full_layers_from_one", "full_every", "full_offset", "full_below")
    if name := next((name for name in lists if config.get(name)), None):
        kinds = _each_layer(config, name, lists[name], count)
    elif other in ("windowed", "chunked") and not has_window:
        kinds = ["full"] * config.size("layers")
    else:
        full = _full_layers(config, config.size("layers"))
        kinds = ["full" if place in full else other for place in range(config.size("layers"))]
    if config.flag("ends_full"):
        kinds[-1] = "full"
    return ["full" if kind in ("windowed", "chunked") and not has_window else kind for kind in kinds]


def _full_layers(config: Entries, count: int) -> set[int]:
    """Return the layers with full attention, where a rule gives them. The rest are of the family's other kind."""
    if listed := config.numbers("full_layers") | {each - 1 for each in config.numbers("full_layers_from_one")}:
        return listed
    full = {0} if config.flag("starts_full") else set()
    if re.fullmatch("L+G", pattern := str(config.get("full_every"))):  # so many local layers, and a global one
        full.update(range(len(pattern) - 1, count, len(pattern)))
    elif every := config.size("full_every", 0):
        full.update(range(config.size("full_offset", every - 1), count, every))
    if "full_below" in config.family:
        full.update(range(min(config.size("full_below", 0), count)))
    return full.union(range(config.size("full_from", count), count))


def _routed(config: Entries, count: int) -> list[bool]:
    """Return whether each layer has experts."""
    has_experts = config.size("experts", 0) > 1
    config.accept("dense_layers")
    if not has_experts or not config.flag("experts_beside_dense", default=True):
        return [False] * count
    config.accept("routed_flags", "routed_layers", "first_routed", "last_routed", "routed_every", "routed_offset")
    for name in ("block_types", "routed_flags"):
        if isinstance(config.get(name), list):
            return _each_layer(config, name, _HAS_EXPERTS, count)
    if listed := config.numbers("routed_layers"):
        return [place in listed for place in range(count)]
    every = config.size("routed_every", 1) or 1
    last = count if config.get("last_routed") == "-1" else config.size("last_routed", count)
    routed = set(range(config.size("routed_offset", every - 1), count, every)) - config.numbers("dense_layers")
    routed &= set(range(0, count, config.size("routed_flags", 1) or 1))
    first = config.size("first_routed", 0)
    return [place in routed and first <= place <= last for place in range(count)]


def _indexed(config: Entries, count: int) -> list[bool]:
    """Return whether each layer of sparse attention chooses its own keys."""
    every, offset = config.size("index_every", 1) or 1, config.size("index_offset", 2)
    if config.get("indexers"):
        return _each_layer(config, "indexers", _HAS_INDEXER, count)
    return [max(place - offset + 1, 0) % every == 0 for place in range(count)]


def _overrides(config: Entries) -> dict[int, Mapping[str, Any]]:
    """Return the entries that single layers have in place of the model's."""
    key, overrides = config.key("overrides"), {}
    for place, entries in as_mapping(config.get("overrides") or {}, key).items():
        if strange := set(as_mapping(entries, key)) - {"head_dim", "num_key_value_heads", "intermediate_size"}:
            raise InputError(f"its {key} sets {quoted(min(strange))} for one layer, {_UNMODELLED}")
        overrides[units.whole(place, key)] = entries
    return overrides


def _mixer(config: Entries, kind: str, has_indexer: bool, is_cacheless: bool) -> Mixer:
    if kind == "recurrent":
        return _recurrence(config)
    attention = _latent_attention(config) if config.size("kv_rank", 0) else _attention(config, kind)
    if attention.heads % attention.kv_heads:
        raise InputError(f"its {attention.kv_heads} KV heads do not divide its {attention.heads} heads")
    if kind in ("windowed", "chunked"):
        attention = replace(attention, window=config.size("window"), chunked=kind == "chunked")
    if kind == "sparse":
        chosen = config.size("chosen", 0) or config.size("chosen_blocks") * config.size("block")
        indexer = (config.size("index_heads"), config.size("index_size")) if has_indexer else ()
        attention = replace(attention, sparsity=Sparsity(chosen, *indexer))
    return replace(
        attention, gated=config.flag("output_gate"), projects="neither" if is_cacheless else attention.projects
    )


def _attention(config: Entries, kind: str) -> Attention:
    heads, head_size = config.size("heads"), config.size("head_size", 0)
    kv_heads, value_size = config.size("kv_heads", 0) or heads, config.size("value_size", 0)
    if "one_kv_head" in config.family and not config.flag("grouped_heads"):
        kv_heads = 1 if config.flag("one_kv_head") else heads
    values_are_keys = kind == "full" and config.flag("values_are_keys")
    if kind == "windowed":
        heads = config.size("windowed_heads", 0) or heads
        kv_heads = config.size("windowed_kv_heads", 0) or kv_heads * config.size("windowed_kv_factor", 1)
        head_size = config.size("windowed_head_size", head_size)
        value_size = config.size("windowed_value_size", value_size)
    elif "global_head_size" in config.family and config.key("overrides") not in config.written:
        head_size = config.size("global_head_size", head_size)
        kv_heads = (config.size("global_kv_heads", 0) if values_are_keys else 0) or kv_heads
    if not (key_size := head_size or config.size("hidden") // heads):
        raise InputError(f"its {heads} heads exceed its {config.key('hidden')}")
    attention = Attention(heads, kv_heads, key_size, value_size or key_size, shares_out_hidden=not head_size)
    return replace(attention, projects="keys") if values_are_keys else attention


def _latent_attention(config: Entries) -> Attention:
    # Each head has its own keys, whose size is given in two parts.
    config.accept("kv_heads", "head_size", "latent_head_size")
    heads, rotary = config.size("heads"), config.size("rotary_size")
    latent = Latent(config.size("query_rank", 0), config.size("kv_rank"), rotary)
    value_size = config.size("value_size", 0) or config.size("hidden") // heads
    return Attention(heads, heads, config.size("unrotated_size") + rotary, value_size, latent=latent)


def _recurrence(config: Entries) -> Recurrence:
    design, hidden = config.get("recurrence"), config.size("hidden")
    config.accept("kv_heads")  # a config has it even if no layer has attention
    if design == "lightning":
        heads = config.size("heads")
        size = config.size("head_size", 0) or hidden // heads
        return Recurrence(heads, heads, size, size)
    taps = config.size("convolution")
    if design == "mamba":
        channels = config.size("state_heads", 0) or hidden * config.size("expansion")
        rank = config.size("decay_rank", math.ceil(hidden / 16))
        return Recurrence(channels, 1, config.size("state_keys"), 1, taps, decay_rank=rank, keys_from_values=True)
    heads = config.size("state_heads", 0) or config.size("heads")
    if design == "kimi delta":
        size = config.size("state_values")
        gate_rank = 0 if config.flag("full_rank_gate") else size
        return Recurrence(heads, heads, size, size, taps, 1, delta_rule=True, decay_rank=size, gate_rank=gate_rank)
    groups, keys = config.size("state_groups", 0) or heads, config.size("state_keys")
    if design == "gated delta":
        return Recurrence(heads, groups, keys, config.size("state_values"), taps, rates=2, delta_rule=True)
    values = config.size("state_values", 0) or hidden * config.size("expansion") // heads
    return Recurrence(heads, groups, keys, values, taps, rates=1)


def _feed_forward(config: Entries, is_routed: bool, is_cacheless: bool) -> Layer:
    """Return a layer's blocks, as a layer without a mixer."""
    gated = config.flag("gated", default=True)
    has_dense = not is_routed or config.flag("experts_beside_dense")
    width = _dense_width(config, is_cacheless) if has_dense else 0
    experts = None
    if is_routed:
        config.accept("ffn", "dense_ffn")
        count, per_token = config.size("experts"), config.size("per_token")
        if per_token > count:
            raise InputError(f"its {config.key('per_token')} ({per_token}) exceeds its {count} experts")
        block = FeedForward(config.size("expert_ffn", 0) or config.size("ffn"), gated)
        experts = Experts(count, per_token, block, config.size("expert_latent", 0))
        shared = block.width * config.size("shared_experts", 0)
        width += config.size("shared_ffn", 0) or shared
    # A layer's own embedding comes in through three matrices, which have the shapes of a gated block.
    width += config.size("layer_embedding", 0)
    return Layer(None, FeedForward(width, gated) if width else None, experts)


def _dense_width(config: Entries, is_cacheless: bool) -> int:
    usual = config.size("hidden") * config.size("ffn_ratio", 0)
    width = config.size("dense_ffn", 0) or config.size("ffn", usual or None)
    return 2 * width if is_cacheless and config.flag("doubled_ffn") else width
