"""A step's arithmetic, memory, metrics and errors."""

import random

import pytest
from pytest import approx

import eidola_lite as el
from eidola_lite.workloads.transformer.layouts import estimate, layouts
from tests.workloads.transformer.toy import ACTIVATION, HIDDEN, LAYER, LAYERS, TOKENS, TOY, flops, machine, step

GEMMS = 2 * TOKENS * LAYER * LAYERS
SCORES = 2 * TOKENS**2 * HIDDEN * LAYERS
"""Forward and causal: half of two products."""
PARAMETERS = LAYERS * LAYER
FREE = "1000000TB/s"


def metrics(gpus, bandwidth="450GB/s", **keys):
    return el.simulate(step(**keys), machine(gpus, bandwidth), "ideal").metrics


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"efficiency": "peak"}, 3 * GEMMS + 3 * SCORES),
        ({}, 3 * GEMMS + 3.5 * SCORES),
        ({"recompute": "selective"}, 3 * GEMMS + 4.5 * SCORES),
        ({"recompute": "selective", "sharding": "parameters"}, 3.5 * GEMMS + 3.5 * SCORES),
        ({"recompute": "full"}, 4 * GEMMS + 4.5 * SCORES),
        ({"flash_attention": False}, 3 * GEMMS + 6 * SCORES),
        ({"sequence": TOKENS // 4}, 3 * GEMMS + 3.5 * SCORES / 4),
        ({"gpus": 4, "tensor": 2, "context": 2}, (3 * GEMMS + 3.5 * SCORES) / 4),
    ],
)
def test_the_flops_of_a_step(keys, expected):
    assert flops(**keys) == approx(expected)


def test_the_ideal_is_the_flops_at_the_peak_and_the_optimizer():
    result = el.simulate(step(efficiency="peak", tokens=4 * TOKENS, sequence=TOKENS), machine(1))
    ideal_s = 4 * 3 * (GEMMS + SCORES) / 989e12
    assert result.makespan_s == approx(ideal_s + PARAMETERS * (2 * 12 + 3 * 4 + 2) / 3350e9)
    assert result.metrics["mfu"] == approx(ideal_s / result.makespan_s)
    assert result.roofline_s == approx(ideal_s)


def test_a_batch_is_the_same_work_in_any_layout():
    for tensor in (1, 4):
        result = el.simulate(step(batch=8, tensor=tensor, sequence=1024), machine(4))
        assert result.metrics["tokens_per_s_per_gpu"] == approx(8 * 1024 / 4 / result.makespan_s)


@pytest.mark.parametrize("virtual", [1, 2])
def test_the_bubble(virtual):
    found = metrics(2, FREE, tensor=1, pipeline=2, microbatches=4, virtual_stages=virtual, tokens=65536)
    assert found["bubble"] == approx(1 / (4 * virtual + 1), rel=0.01)


def test_exposed_time_is_the_collectives_that_nothing_hides():
    # A ring all-reduce between two GPUs sends the whole buffer once.
    found = metrics(4, "1GB/s", tensor=2, overlap=False)
    assert found["exposed_tensor_s"] == approx(4 * LAYERS * ACTIVATION / 1e9, rel=0.01)
    assert found["exposed_data_s"] == approx(PARAMETERS / 2 * 4 / 1e9, rel=0.01)
    assert found["exposed_pipeline_s"] == found["exposed_expert_s"] == found["bubble"] == 0


def test_prefetch_leaves_only_the_first_gather_and_the_last_reduction_exposed():
    one_s = LAYER * 2 / 2 / 100e9
    keys = {"tensor": 1, "sharding": "parameters", "tokens": 32768}
    assert metrics(2, "100GB/s", **keys)["exposed_data_s"] == approx(2 * one_s, rel=0.03)
    assert metrics(2, "100GB/s", **keys, overlap=False)["exposed_data_s"] == approx(3 * LAYERS * one_s, rel=0.03)


def test_tensor_overlap_hides_collectives_that_are_shorter_than_their_gemms():
    assert (
        metrics(2, "10TB/s", tensor=2, tokens=65536, sequence_parallel=True, tensor_overlap=True)["exposed_tensor_s"]
        == 0
    )


@pytest.mark.parametrize(
    ("sharding", "weights", "gradients", "optimizer"),
    [
        ("none", 2, 4, 12),
        ("optimizer", 2, 4, 12 / 4),
        ("gradients", 2, 2 / 4 + 2 / LAYERS, 12 / 4),
        ("parameters", 2 / 4 + 2 * 2 / LAYERS, 2 / 4 + 2 / LAYERS, 12 / 4),
    ],
)
def test_bytes_for_each_parameter(sharding, weights, gradients, optimizer):
    found = metrics(4, tensor=1, sharding=sharding)
    parts = [found[f"{part}_bytes"] / PARAMETERS for part in ("weights", "gradients", "optimizer")]
    assert parts == approx([weights, gradients, optimizer])


@pytest.mark.parametrize(
    ("keys", "for_each_number"),
    [
        # Korthikanti and others' 10 + 24 / tensor, less two dropout masks.
        ({}, LAYERS * (8 + 24 / 2)),
        ({"sequence_parallel": True}, LAYERS * 32 / 2),
        ({"recompute": "selective"}, LAYERS * (8 + 24 / 2)),
        ({"recompute": "all_but_gemms"}, LAYERS * (4 + 14 / 2)),
        ({"recompute": "selective", "sharding": "parameters"}, LAYERS * (4 + (14 / 2 + 2) / 2)),
        ({"recompute": "full"}, LAYERS * 2 + 8 + 24 / 2),
        ({"flash_attention": False}, LAYERS * 20 + (LAYERS + 1) * 5 * 8 * TOKENS / HIDDEN / 2),
    ],
)
def test_activations(keys, for_each_number):
    kept = metrics(2, tensor=2, **keys)["activations_bytes"]
    assert kept == approx(for_each_number * TOKENS * HIDDEN)


def test_nvidias_recipe_for_70b_fits():
    keys = {"model": "llama3-70b", "batch": 128, "sequence": 8192, "tensor": 4, "pipeline": 4, "context": 2}
    keys |= {"virtual_stages": 5, "sharding": "optimizer", "sequence_parallel": True}
    cluster = el.load_topology("dgx-h100:nodes=8")
    assert estimate("transformer_step", keys, cluster).fits
    assert not estimate("transformer_step", keys | {"sharding": "none"}, cluster).fits


def test_a_large_step_keeps_phases_for_one_gpu_of_each_stage():
    profile = step(tensor=4, pipeline=4, microbatches=4).build(el.load_topology("dgx-h100:nodes=32"))
    assert [len(role.gpus) for role in profile.data.roles] == [64] * 4


def test_every_layout_runs_and_none_beats_its_bounds():
    cluster, draw = el.load_topology("dgx-h100:nodes=2,gpus_per_node=2"), random.Random(1)
    job = TOY | {"tokens": None, "batch": 8, "sequence": TOKENS, "vocabulary": 4000, "experts": 4, "layers": 5}
    for layout in draw.sample(layouts("transformer_step", job, cluster), 16):
        keys = job | layout | {"overlap": draw.random() < 0.6, "sequence_parallel": draw.random() < 0.5}
        result = el.simulate(el.workloads.transformer_step(**keys), cluster)
        bounds = estimate("transformer_step", keys, cluster)
        assert result.metrics["tokens"] == bounds.tokens == 8 * TOKENS
        assert bounds.least_s(cluster) <= result.makespan_s * (1 + 1e-6) < 2 * bounds.least_s(cluster), keys


@pytest.mark.parametrize(
    "keys",
    [{}, {"virtual_stages": 2}, {"schedule": "zero_bubble"}, {"schedule": "dual_pipe"}, {"expert_overlap": True}],
)
def test_on_free_links_the_bound_is_the_step_though_it_walks_fewer_microbatches(keys):
    keys = TOY | {"tensor": 1, "pipeline": 4, "microbatches": 20, "layers": 8, "experts": 2, "expert": 2} | keys
    free = el.load_topology(f"switch:gpus=8,bandwidth={FREE},latency=0s,accelerator=H100")
    found_s = el.simulate(step(**keys), free, "ideal").makespan_s
    assert estimate("transformer_step", keys, free).least_s(free) == approx(found_s, rel=1e-4)


@pytest.mark.parametrize(
    "keys",
    [
        {"tensor": 2, "sharding": "parameters", "sequence_parallel": True, "tensor_overlap": True},
        {"tensor": 2, "pipeline": 2, "sharding": "gradients"},
        {"model": "mixtral-8x7b", "tensor": 1, "expert": 2, "expert_overlap": True, "sharding": "optimizer"},
    ],
)
def test_the_bound_is_close_where_groups_share_a_nic_and_collectives_slow_kernels(keys):
    keys = {"model": "llama3-8b", "layers": 2, "batch": 12, "sequence": 4096} | keys
    cluster = el.load_topology("dgx-h100:nodes=2,gpus_per_node=2,nics=1")
    found_s = el.simulate(el.workloads.transformer_step(**keys), cluster).makespan_s
    assert 0.98 * found_s < estimate("transformer_step", keys, cluster).least_s(cluster) <= found_s


def test_a_search_tries_the_new_keys_and_only_what_frameworks_run():
    job = TOY | {"tokens": TOKENS, "batch": 12, "sequence": TOKENS, "experts": 4, "layers": 8, "context": 1}
    cluster = el.load_topology("dgx-h100:nodes=4,gpus_per_node=2")
    found = layouts("transformer_step", job | {"sequence_parallel": False}, cluster)
    assert {each["tensor"] for each in found} == {1}
    assert {each["virtual_stages"] for each in found if each["pipeline"] == 4} == {1}  # there are 6 microbatches
    found = layouts("transformer_step", job | {"batch": 32}, cluster)
    assert {each["schedule"] for each in found} == {"1f1b", "zero_bubble", "dual_pipe"}
    assert {each.get("shard_group") for each in found} == {None, 2}
    overlapped = [each for each in found if each.get("expert_overlap") and each["schedule"] == "1f1b"]
    assert {(each["pipeline"] > 1, each["virtual_stages"] > 1) for each in overlapped} == {(False, False), (True, True)}
    assert "full" not in {each["recompute"] for each in overlapped}


@pytest.mark.parametrize(
    ("fixed", "key", "values"),
    [
        ("schedule=dual_pipe", "pipeline", {2}),
        ("dispatch=kernel,nodes_per_token=1", "expert", {2}),
        ("shard_group=4", "sharding", {"optimizer", "gradients", "parameters"}),
    ],
)
def test_a_search_finds_the_keys_that_a_fixed_one_needs(fixed, key, values):
    work = el.load_profile(f"transformer_step:hidden=512,layers=2,experts=2,batch=8,tensor=1,context=1,{fixed}")
    assert {each[key] for each in layouts(work.name, work.arguments, machine(4))} == values


def test_the_bound_knows_that_a_stage_sends_before_it_reduces():
    keys = {"tensor": 1, "pipeline": 4, "sharding": "gradients", "overlap": False}
    slow = machine(8, "1GB/s")
    assert estimate("transformer_step", TOY | keys, slow).least_s(slow) <= el.simulate(step(**keys), slow).makespan_s


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ("batch=20,tensor=1", "multiple of data 8.*Use batch=16 or 24"),
        ("batch=16,tensor=1,sequence=4096,tokens=6000", "Use tokens=4096 or 8192"),
        ("batch=16,tensor=1,microbatches=4,tokens=4096", "batch=32"),
        ("tensor=3", "32 heads. Use tensor=2 or 4"),
        ("tensor=2,data=2", "is 4 GPUs, and there are 8. Use data=4 or tensor=4"),
        ("heads=12,kv_heads=4,tensor=6", "4 KV heads. Use tensor=4 or 12"),
        ("expert=2", "expert has no effect on a model without experts"),
        ("expert_skew=0.5", "expert_skew has no effect"),
        ("experts_per_token=2", "experts_per_token has no effect"),
        ("model=deepseek-v3,kv_heads=8", "kv_heads has no effect"),
        ("model=mixtral-8x7b,expert=3", "Use expert=2 or 4"),
        ("model=mixtral-8x7b,expert=16", "Use expert=8 or fewer"),
        ("model=mixtral-8x7b,expert=4,expert_tensor=4", "Use expert_tensor=2"),
        ("model=mixtral-8x7b,dispatch=kernel", "dispatch has no effect"),
        ("model=mixtral-8x7b,expert=2,pipeline=2,schedule=zero_bubble,expert_overlap=true", "pairs forward with"),
        ("expert_tensor=2", "expert_tensor has no effect"),
        ("shard_group=2", "shard_group has no effect"),
        ("tensor=1,sharding=parameters,shard_group=3", "Use shard_group=2 or 4"),
        ("schedule=zero_buble", "Did you mean zero_bubble"),
        ("schedule=zero_bubble", "no effect without a pipeline"),
        ("schedule=dual_pipe,pipeline=4,microbatches=6", "8 or more"),
        ("model=mixtral-8x7b,expert=8,pipeline=2", "Use expert=4"),
        ("model=mixtral-8x7b,expert=2,expert_skew=3", "expert_skew=1"),
        ("virtual_stages=2", "virtual_stages has no effect"),
        ("pipeline=8,virtual_stages=5", "Use virtual_stages=4 or fewer"),
        ("context=3", "Use context=2 or 4"),
        ("dtype=fp8", "A100 has no fp8. Use dtype=bf16 or fp16"),
        ("model=llama-70b", "Did you mean llama"),
        ("model=nowhere/config.json", "nowhere/config.json"),
        ("batch=8000000000", "limit"),
    ],
)
def test_bad_keys_get_the_nearest_values_that_work(keys, advice):
    with pytest.raises(el.InputError, match=advice):
        el.simulate(f"transformer_step:{keys}", "dgx-a100")
