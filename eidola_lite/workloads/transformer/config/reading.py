"""Find a config's family, read the model, and refuse it if any size is in doubt."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from eidola_lite.errors import InputError, listed, located, quoted
from eidola_lite.files.disk import PathLike, as_path, exists, read_text
from eidola_lite.files.documents import as_mapping, parse_document
from eidola_lite.workloads.transformer.config.decoder import decoder_of
from eidola_lite.workloads.transformer.config.entries import PLAIN, Entries, is_on
from eidola_lite.workloads.transformer.config.quantization import quantized
from eidola_lite.workloads.transformer.mixers import Recurrence
from eidola_lite.workloads.transformer.models import Model

_BY_KEYS = "give its sizes as keys in place of model= (layers=, hidden=, heads=, kv_heads=, ffn=, vocabulary=, ...)"
_TIED = "tie_word_embeddings"
_ENCODERS = re.compile(r"bert(?!-decoder)|electra|big_bird|data2vec-text|^ernie$|roformer|^xlm$|^xlnet|^xmod|MaskedLM")
_LEFT_OUT = {
    "its vision encoder is left out": ("vision_config",),
    "its audio encoder is left out": ("audio_config",),
    "its layers for multi-token prediction are left out": (
        "num_nextn_predict_layers",
        "mtp_num_hidden_layers",
        "num_mtp_modules",
    ),
}


@cache
def families() -> dict[str, Mapping[str, Any]]:
    """Return each known family's entry in `families.yaml`, by every `model_type` that it has."""
    table = parse_document(Path(__file__).with_name("families.yaml").read_text(encoding="utf-8"))
    return {name: family for names, family in table.items() for name in names.split()}


def read_config(path: PathLike) -> Model:
    """Return the model of a `config.json`, or of the folder that holds one."""
    file = as_path(path) / "config.json" if as_path(path).is_dir() else path
    # NVIDIA's Model Optimizer may describe its quantization in a file of its own.
    beside = as_path(file).with_name("hf_quant_config.json")
    with located(beside):
        quantization = read_text(beside) if as_path(file).name == "config.json" and exists(beside) else None
    with located(file):
        return _model_of(read_text(file), quantization, str(file))


@lru_cache(maxsize=16)  # a search asks for the model once for each layout
def _model_of(content: str, quantization: str | None, file: str) -> Model:
    outer = as_mapping(parse_document(content), "a model's config")
    text = next((outer[key] for key in ("text_config", "llm_config") if isinstance(outer.get(key), Mapping)), outer)
    written = {**text, "model_type": text.get("model_type") or outer.get("model_type")}
    ties = {is_on(each[_TIED]) for each in (outer, text) if each.get(_TIED) is not None}
    if len(ties) > 1:
        raise InputError(f"it and its text_config disagree on {_TIED}. Delete the wrong one in a copy of the file")
    if ties and text.get(_TIED) is None:
        written[_TIED] = outer[_TIED]
    _refuse_encoders({**outer, **written, "is_encoder_decoder": outer.get("is_encoder_decoder")})
    name = str(written.get("model_type") or "")
    config = Entries.of(written, families().get(name, {}))
    for each in (name, str(outer.get("model_type"))):
        if why := families().get(each, {}).get("refused"):
            raise InputError(f"{each} has {why}, which cannot be modelled. To treat it as a plain decoder, {_BY_KEYS}")
    for size in config.family.get("fixed", []):
        if str(config.get(size)).lower() != config.family[size]:
            raise InputError(f"{name} is built only with {config.key(size)} {config.family[size]}. Instead, {_BY_KEYS}")
    if name and not config.family:
        _refuse_unless_plain(config, name)
    config.accept("activation")
    model = decoder_of(config)
    if keys := config.unasked(is_known=bool(config.family)):
        raise InputError(
            f"its keys {listed(keys)} could change the model's sizes, and we don't know how. If they don't, delete "
            f"them in a copy of the file. Otherwise {_BY_KEYS}"
        )
    entries = {**outer, **written}
    doubts = [what for what, keys in _LEFT_OUT.items() if any(is_on(entries.get(key)) for key in keys)]
    if any(isinstance(mixer, Recurrence) or mixer.sparsity for mixer in model.mixers):
        doubts.append("some mixers' kernels were never measured, and borrow the rates of flash attention")
    model = replace(model, doubts=tuple(f"Of the model in {file}, {what}." for what in doubts))
    try:
        settings = _quantization(outer.get("quantization_config") or text.get("quantization_config"), quantization)
        return quantized(model, settings, experts_beside_mlp=config.flag("experts_beside_dense")) if settings else model
    except InputError as error:
        return replace(model, unread_quantization=f"{file}: its quantization cannot be read: {error}")


def _quantization(in_config: Any, beside: str | None) -> Mapping[str, Any]:
    if in_config or not beside:
        return as_mapping(in_config or {}, "quantization_config")
    with located("hf_quant_config.json"):
        return as_mapping(as_mapping(parse_document(beside), "the file").get("quantization"), "quantization")


def _refuse_encoders(entries: Mapping[str, Any]) -> None:
    looks_ahead = str(entries.get("use_bidirectional_attention")).lower() in ("true", "all")
    if is_on(entries["is_encoder_decoder"]) or is_on(entries.get("add_cross_attention")):
        raise InputError("the model has an encoder with cross-attention, and only decoders can be modelled")
    if looks_ahead or any(_ENCODERS.search(str(entries.get(key))) for key in ("model_type", "architectures")):
        raise InputError("the model is an encoder, and only decoders can be modelled")


def _refuse_unless_plain(config: Entries, name: str) -> None:
    """A family that we don't know is read only if its config spells out a decoder like Llama, and nothing else."""
    config.accept(*PLAIN)
    if not config.flag("has_window", default=True):
        config.accept("full_below")
    doubts = []
    if keys := config.unasked(is_known=False):
        doubts.append(f"its keys {listed(keys)} could change the model's sizes")
    if config.get("activation") not in (None, "silu", "swish", "swiglu"):
        doubts.append(f"its {config.key('activation')} does not say whether the feed-forward block has a gate")
    if config.flag("has_window", default=True) and config.size("window", 0) and not config.get("layer_types"):
        doubts.append(f"it has no layer_types to say which layers have its {config.key('window')}")
    if config.get("tied") is None:
        doubts.append("it has no tie_word_embeddings")
    if doubts:
        raise InputError(
            f"the family {quoted(name)} is unknown, and {'; '.join(doubts)}. If it is built like a known family, put "
            f"that one's model_type in a copy of the file. Otherwise {_BY_KEYS}"
        )
