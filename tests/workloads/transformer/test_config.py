"""Reading a config.json. The files in `configs` are synthetic, and their right sizes are transformers 5.27.1's."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from pytest import approx

import eidola_lite as el
from eidola_lite.profiles import Collective, Compute
from eidola_lite.workloads.transformer.blocks import Shard
from eidola_lite.workloads.transformer.config import read_config
from eidola_lite.workloads.transformer.layouts import estimate
from eidola_lite.workloads.transformer.models import MODELS
from tests.workloads.transformer.toy import machine

CONFIGS = Path(__file__).with_name("configs")
SMALL = {"num_hidden_layers": 4, "hidden_size": 512, "num_attention_heads": 4, "intermediate_size": 2048}
SMALL |= {"vocab_size": 1000}
STRANGER = SMALL | {"model_type": "stranger", "tie_word_embeddings": False}
ROUTED = SMALL | {"model_type": "qwen2_moe", "num_key_value_heads": 4, "num_experts": 8, "num_experts_per_tok": 2}
ROUTED |= {"moe_intermediate_size": 256, "shared_expert_intermediate_size": 128}
# The parameters of ROUTED's parts, over all its layers.
ATTENTION, SHARED, EXPERTS = 4 * 4 * 512**2, 4 * 3 * 512 * 128, 4 * 8 * 3 * 512 * 256
ROUTERS_AND_TABLES = 4 * 512 * 8 + 2 * 1000 * 512
CACHED = 4 * 2 * 512 * 1024


@pytest.fixture
def config(tmp_path):
    def save(entries):
        (tmp_path / "config.json").write_text(json.dumps(entries))
        return tmp_path / "config.json"

    return save


def served(model, on="1xH100", **keys):
    return el.simulate(el.workloads.llm_inference(model, tensor=1, prompt=1023, output=1, **keys), on).metrics


@pytest.mark.parametrize(
    ("case", "megabytes"),
    {
        **{"two_matrix_mlp": 2757, "dense_and_shared_keys": 1154, "attention_type_list": 2731, "moe_layer_list": 687},
        **{"sparse_layer_types": 2767, "family_defaults": 3339, "top_k_experts": 346, "unused_mamba_keys": 1374},
    }.items(),
)
def test_a_config_has_the_weights_that_transformers_builds(case, megabytes):
    assert served(CONFIGS / f"{case}.json")["weights_bytes"] == approx(megabytes * 1e6, rel=0.002)


def test_full_layers_may_have_their_own_heads():
    assert served(CONFIGS / "global_heads.json")["kv_cache_bytes"] == (2 * 1024 * 2 * 64 + 4 * 64 * 2 * 4 * 32) * 2


@pytest.mark.parametrize(
    ("family", "parameters"),
    {
        "qwen3_next": 79_674_391_296,
        "qwen3_5_text": 8_953_803_264,
        "nemotron_h": 1_968_355_712,
        "gemma3_text": 2_628_658_432,
        "gemma4_text": 5_077_177_856,
        "glm_moe_dsa": 743_911_199_232,
        "minimax": 47_373_946_880,
        "kimi_linear": 49_133_074_464,
        "gpt_oss": 116_829_156_672,
        "jamba": 51_570_323_328,
        "mamba": 159_308_544,
        "mamba2": 7_285_403_648,
        "granitemoehybrid": 38_601_064_448,
        "llama4_text": 107_769_861_120,
        "mimo_v2_flash": 308_778_768_832,
    }.items(),
)
def test_a_familys_defaults_make_the_model_that_transformers_builds(config, family, parameters):
    assert Shard(read_config(config({"model_type": family}))).parameters == approx(parameters, rel=0.0012)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("compressed_attention", "deepseek_v4 has compressed attention.*layers=, hidden="),
        ("expert_width_key", "longcat_flash has two attention blocks"),
        ("experts_unnamed", "num_routed_experts could change the model's sizes"),
        ("not_a_decoder", "is an encoder"),
    ],
)
def test_what_cannot_be_modelled_is_refused_by_name(case, cause):
    with pytest.raises(el.InputError, match=rf"{case}\.json: .*{cause}"):
        read_config(CONFIGS / f"{case}.json")


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("Llama-3.1-70B", "llama3-70b"),
        ("Mixtral-8x7B-v0.1", "mixtral-8x7b"),
        ("Qwen3-30B-A3B-Instruct-2507", "qwen3-30b-a3b"),
        ("deepseek-v3", "deepseek-v3"),
    ],
)
def test_a_real_config_is_the_named_model(data, file, name):
    assert replace(read_config(data / "models" / f"{file}.json"), doubts=()) == MODELS[name]


@pytest.mark.parametrize(("file", "billions"), [("qwen3.5-397b-a17b", 397), ("kimi-k2", 1026), ("gpt-oss-120b", 117)])
def test_a_real_config_has_its_published_parameters(data, file, billions):
    assert Shard(read_config(data / "models" / f"{file}.json")).parameters == approx(billions * 1e9, rel=0.002)


def test_an_older_family_has_other_names_no_gate_and_learned_positions(config):
    entries = {"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "n_inner": None, "vocab_size": 50257}
    assert Shard(read_config(config(entries).parent)).parameters == 12 * 12 * 768**2 + (50257 + 1024) * 768


@pytest.mark.parametrize(
    ("entries", "windows"),
    [
        ({"layer_types": ["sliding_attention", "full_attention"] * 2}, [100, 0, 100, 0]),
        ({"model_type": "mistral"}, [100] * 4),
        ({"model_type": "mistral", "sliding_window": None}, [0] * 4),
        ({"model_type": "gemma3_text", "sliding_window_pattern": 3}, [100, 100, 0, 100]),
        ({"model_type": "exaone4", "sliding_window_pattern": "LLLG"}, [100, 100, 100, 0]),
        ({"model_type": "qwen2", "max_window_layers": 1}, [0] * 4),
        ({"model_type": "qwen2", "max_window_layers": 1, "use_sliding_window": True}, [0, 100, 100, 100]),
        ({"model_type": "qwen2_moe", "max_window_layers": 2, "use_sliding_window": True}, [100, 0, 0, 0]),
    ],
)
def test_each_layer_has_its_own_window(config, entries, windows):
    model = read_config(config({"text_config": SMALL | {"sliding_window": 100, "num_key_value_heads": 4} | entries}))
    assert [layer.mixer.window for layer in model.layers] == windows


def test_a_layer_may_be_a_mixer_or_a_block_alone(config):
    path = config({"model_type": "nemotron_h", "hybrid_override_pattern": "M-*EM"})
    parts = [(bool(each.mixer), bool(each.dense), bool(each.experts)) for each in read_config(path).layers]
    assert parts == [(1, 0, 0), (0, 1, 0), (1, 0, 0), (0, 1, 1), (1, 0, 0)]
    answer = el.workloads.llm_inference(path, tensor=2, output=1, all_reduce="library").build(machine(2))
    assert sum(isinstance(each, Collective) and each.kind == "all_reduce" for each in answer.gpus[0]["main"]) == 5


def test_a_stage_holds_the_layers_that_fall_to_it(config):
    path = config(ROUTED | {"mlp_only_layers": [0, 3]})
    step = el.workloads.transformer_step(path, pipeline=4, tensor=1, vocabulary=0).build(machine(4))
    names = [" ".join(each.name for each in step.gpus[gpu]["main"] if isinstance(each, Compute)) for gpu in range(4)]
    assert ["experts" in each for each in names] == [False, True, True, False]


@pytest.mark.parametrize("family", ["qwen3_next", "nemotron_h", "glm_moe_dsa", "gemma4_text", "mamba2"])
def test_every_kind_of_layer_trains_and_takes_no_less_than_its_bound(config, family):
    keys = {"model": config({"model_type": family}), "layers": 4, "hidden": 256, "vocabulary": 0, "tokens": 4096}
    keys |= {"tensor": 2, "context": 2, "pipeline": 2, "microbatches": 2}
    result = el.simulate(el.workloads.transformer_step(**keys), machine(8))
    assert estimate("transformer_step", keys, machine(8)).least_s(machine(8)) <= result.makespan_s
    assert 0 < result.metrics["mfu"] < 1


def test_an_unknown_family_is_read_if_it_spells_out_a_plain_decoder(config):
    entries = STRANGER | {"hidden_act": "silu", "rope_theta": 1e4, "rms_norm_eps": 1e-5, "bos_token_id": 1}
    assert Shard(read_config(config(entries))).parameters == 4 * (4 * 512**2 + 3 * 512 * 2048) + 2 * 1000 * 512


def test_what_is_left_out_reaches_the_result(config):
    work = el.workloads.transformer_step(config(SMALL | {"vision_config": {"depth": 2}}))
    assert "vision encoder is left out" in el.simulate(work, "1xH100").warnings[0]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (STRANGER | {"loops": 2, "num_experts": 8}, "'stranger' is unknown, and its keys loops, num_experts .*layers="),
        (STRANGER | {"ffn_scale": 2, "logit_scale": 2}, "keys ffn_scale could"),
        (STRANGER | {"hidden_act": "gelu"}, "hidden_act does not say whether"),
        (STRANGER | {"sliding_window": 8}, "no layer_types"),
        (SMALL | {"model_type": "stranger"}, "no tie_word_embeddings"),
        (SMALL | {"model_type": "llama", "num_experts_per_tok": 2}, "keys num_experts_per_tok"),
        (SMALL | {"layer_types": ["linear_attention"] * 3 + ["full_attention"]}, "3 'linear_attention' layers"),
        (SMALL | {"layer_types": ["full_attention"]}, "layer_types describes 1 layer"),
        ({"model_type": "mpt", "expansion_ratio": 3}, "only with expansion_ratio 4"),
        ({"tie_word_embeddings": True, "text_config": STRANGER}, "disagree on tie_word_embeddings"),
        (SMALL | {"mamba_d_state": 16}, "keys mamba_d_state"),
        (SMALL | {"is_encoder_decoder": True}, "encoder"),
        (SMALL | {"hidden_size": "wide"}, "hidden_size"),
        (SMALL | {"num_attention_heads": 0}, "num_attention_heads"),
        (SMALL | {"num_experts": 8}, "no num_experts_per_tok"),
        ({"name": "a tokenizer"}, "no num_hidden_layers"),
        ([1, 2], "a model's config"),
    ],
)
def test_a_config_that_cannot_be_used_says_why(config, entries, cause):
    with pytest.raises(el.InputError, match=rf"config\.json: .*{cause}"):
        el.workloads.transformer_step(config(entries))


def weights_bytes(attention, shared, experts):
    """Return the bytes of ROUTED, from the bits of its parts."""
    return (ATTENTION * attention + SHARED * shared + EXPERTS * experts) / 8 + 2 * ROUTERS_AND_TABLES


INT4 = {"targets": ["Linear"], "weights": {"num_bits": 4, "type": "int", "group_size": 32}}
MIXED = {f"model.layers.{each}.mlp.experts": {"quant_algo": "NVFP4"} for each in range(4)}


@pytest.mark.parametrize(
    ("settings", "bits"),
    [
        ({"quant_method": "fp8", "modules_to_not_convert": ["gate", "lm_head"]}, (8, 8, 8)),
        ({"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}, (16, 4.25, 4.25)),
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, (4 + 20 / 128,) * 3),
        ({"quant_algo": "NVFP4", "ignore": ["model.layers.0*", "model.layers.1.*"]}, ((16 + 4.5) / 2,) * 3),
        ({"quant_algo": "FP8", "ignore": ["o_proj"]}, ((3 * 8 + 16) / 4, 8, 8)),
        ({"config_groups": {"0": INT4}, "ignore": ["re:.*self_attn.*", "re:.*shared_expert.*"]}, (16, 16, 4.5)),
        ({"quant_algo": "MIXED_PRECISION", "quantized_layers": MIXED}, (16, 16, 4.5)),
    ],
)
def test_a_configs_quantization_is_applied_to_the_modules_that_it_names(config, settings, bits):
    metrics = served(config(ROUTED | {"quantization_config": settings}))
    assert metrics["weights_bytes"] == weights_bytes(*bits)
    assert metrics["kv_cache_bytes"] == 2 * CACHED


@pytest.mark.parametrize(
    ("keys", "bits", "cache_bits"),
    [
        ({}, (4.5, 4.5, 4.5), 8),
        ({"dtype": "bf16"}, (16, 16, 16), 16),
        ({"dtype": "fp4"}, (4.25, 4.25, 4.25), 8),
        ({"expert_dtype": "fp8", "kv_dtype": "bf16"}, (4.5, 4.5, 8), 16),
        ({"dtype": "fp8", "expert_dtype": "fp4", "kv_dtype": "fp4"}, (8, 8, 4.25), 4.25),
    ],
)
def test_keys_override_the_quantization_beside_a_config(config, keys, bits, cache_bits):
    folder = config(ROUTED).parent
    settings = {"quant_algo": "NVFP4", "kv_cache_quant_algo": "FP8"}
    (folder / "hf_quant_config.json").write_text(json.dumps({"quantization": settings}))
    metrics = served(folder, **keys)
    assert (metrics["weights_bytes"], metrics["kv_cache_bytes"]) == (weights_bytes(*bits), CACHED * cache_bits / 8)


def test_a_gpu_without_the_checkpoints_type_still_serves_it(config):
    path = config(ROUTED | {"quantization_config": {"quant_method": "fp8"}})
    assert served(path, on="1xA100")["weights_bytes"] == weights_bytes(8, 8, 8)


def test_an_unknown_quantization_stops_only_a_job_that_needs_it(config):
    path = config(ROUTED | {"quantization_config": {"quant_method": "secret"}})
    with pytest.raises(el.InputError, match=r"config\.json: .*'secret' is unknown.*dtype="):
        served(path)
    assert served(path, dtype="fp8")["weights_bytes"] == weights_bytes(8, 8, 8)
    trained = el.simulate(el.workloads.transformer_step(path), "1xH100")
    assert trained.metrics["weights_bytes"] == weights_bytes(16, 16, 16)


def test_gpt_oss_120b_fits_on_one_h100():
    metrics = served("gpt-oss-120b")
    assert metrics["fits"]
    assert metrics["weights_bytes"] == approx(
        60.8 * 2**30, rel=0.005
    )  # the checkpoint's size, in its model card (arXiv 2508.10925)
