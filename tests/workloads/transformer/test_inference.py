import pytest
from pytest import approx

import eidola_lite as el
from eidola_lite.profiles import Collective, Compute, Wait
from eidola_lite.workloads.transformer.layouts import estimate, layouts
from tests.workloads.transformer.toy import ATTENTION, HIDDEN, LAYER, LAYERS, MLP, TOY, machine

SIZES = {key: value for key, value in TOY.items() if key != "tokens"}


def answer(**keys):
    return el.workloads.llm_inference(**SIZES | keys)


def main_stream(gpus, **keys):
    return answer(**keys).build(machine(gpus)).gpus[0]["main"]


def test_an_ideal_token_reads_the_weights_and_the_cache_once():
    found = el.simulate(answer(prompt=1000, output=2000, efficiency="peak"), machine(1)).metrics
    cache = LAYERS * 2 * HIDDEN * 2 * (1000 + 2000 / 2)
    assert found["token_s"] == approx((LAYERS * LAYER * 2 + cache) / 3350e9, rel=0.002)
    assert found["first_token_s"] == approx(LAYERS * 2 * 1000 * (LAYER + 1000 * HIDDEN) / 989e12, rel=0.03)
    assert found["total_s"] == approx(found["first_token_s"] + 1999 * found["token_s"])


def test_a_long_answer_costs_no_more_phases_and_says_what_was_played():
    short, long = (el.simulate(answer(output=each), machine(2)) for each in (3, 100_000))
    assert len(short.phases) == len(long.phases)
    assert any("49,999 or 50,000 of its like" in each for each in long.warnings)
    assert not any("of its like" in each for each in short.warnings)


def test_one_token_is_the_prefill_alone():
    result = el.simulate(answer(output=1), machine(1))
    assert (result.metrics["first_token_s"], result.metrics["token_s"]) == (result.makespan_s, 0)


def test_each_layer_has_two_all_reduces_by_the_library_or_by_flags():
    keys = {"tensor": 2, "batch": 4, "prompt": 2048, "output": 2}
    prefill, decode = [4 * 2048 * HIDDEN * 2] * 2 * LAYERS, [4 * HIDDEN * 2] * 2 * LAYERS
    by_library, by_flags = main_stream(2, all_reduce="library", **keys), main_stream(2, **keys)
    assert [each.bytes for each in by_library if isinstance(each, Collective)] == prefill + decode
    assert [each.bytes for each in by_flags if isinstance(each, Collective)] == prefill  # 16 MiB is too much for flags
    assert sum(isinstance(each, Wait) for each in by_flags) == len(decode)


def test_the_flags_are_waited_for_by_the_policy():
    spin, monitor = (el.simulate(answer(prompt=8, output=2), machine(2), each) for each in ("spin", "monitor"))
    assert spin.poll_reads > monitor.poll_reads > 0


def test_one_token_reads_only_its_own_experts():
    keys = {"experts": 8, "experts_per_token": 2, "prompt": 1, "output": 1, "efficiency": "peak"}
    moved = sum(each.bytes for each in main_stream(1, **keys) if isinstance(each, Compute))
    assert moved == approx(LAYERS * (ATTENTION + 2 * MLP) * 2, rel=0.005)


def test_tokens_travel_to_experts_only_between_tensor_groups():
    keys = {"experts": 8, "experts_per_token": 2, "batch": 8, "prompt": 1, "output": 1, "expert": 4, "dtype": "fp8"}
    sent = [each.bytes for each in main_stream(4, tensor=1, **keys) if each.name == "expert"]
    assert sent == [2 * 2 * HIDDEN, 2 * 2 * HIDDEN * 2] * LAYERS  # out in 8 bits, and back in 16
    assert not [each for each in main_stream(4, tensor=4, **keys) if each.name == "expert"]


@pytest.mark.parametrize(
    ("model", "tensor", "bytes_for_a_token"),
    [("llama3-70b", 4, 80 * 2 * 2 * 128 * 2), ("llama3-70b", 16, 80 * 2 * 128 * 2), ("deepseek-v3", 16, 61 * 576 * 2)],
)
def test_the_cache(model, tensor, bytes_for_a_token):
    small, large = (
        estimate("llm_inference", {"model": model, "tensor": tensor, "output": each}, machine(16)) for each in (1, 1001)
    )
    assert large.peak_memory_bytes - small.peak_memory_bytes == approx(1000 * bytes_for_a_token)


def test_every_layout_runs_and_none_beats_its_bound():
    cluster = el.load_topology("dgx-h100:nodes=2,gpus_per_node=2")
    job = SIZES | {"layers": 2, "vocabulary": 1000, "experts": 2, "batch": 4, "prompt": 64}
    found = layouts("llm_inference", job, cluster)
    assert len(found) == 6
    for layout in found:
        total_s = el.simulate(el.workloads.llm_inference(**job | layout), cluster).metrics["total_s"]
        assert estimate("llm_inference", job | layout, cluster).least_s(cluster) <= total_s * (1 + 1e-6)


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ("tensor=16", "machine has 8 GPUs. Use tensor=8"),
        ("tensor=6", "Use tensor=4 or 8"),
        ("model=mixtral-8x7b,expert=4,tensor=1,batch=6", "Use batch=4 or 8"),
        ("all_reduce=nccl", "flags, library"),
        ("dtype=fp8", "no fp8"),
        ("output=0", "output"),
    ],
)
def test_bad_keys_get_the_nearest_values_that_work(keys, advice):
    with pytest.raises(el.InputError, match=advice):
        el.simulate(f"llm_inference:{keys}", "dgx-a100")


@pytest.mark.parametrize(
    ("card", "gemm_peak", "peak", "bandwidth"), [("H100", 989, 989, 3350), ("B200", 9000, 2250, 8000)]
)
def test_four_bits_speed_up_decoding_anywhere_and_a_prefill_only_with_their_own_arithmetic(
    card, gemm_peak, peak, bandwidth
):
    found = el.simulate(answer(prompt=8000, output=2, dtype="fp4", efficiency="peak"), f"1x{card}").metrics
    read = LAYERS * (LAYER * 4.25 / 8 + 8001 * 2 * HIDDEN * 2)
    assert found["token_s"] == approx(read / bandwidth / 1e9, rel=0.002)
    flops_s = LAYERS * 2 * 8000 * (LAYER / gemm_peak + 8000 * HIDDEN / peak) / 1e12
    assert found["first_token_s"] == approx(flops_s, rel=0.05)  # the smallest GEMMs wait for memory


def test_a_model_without_experts_has_no_expert_dtype():
    with pytest.raises(el.InputError, match="expert_dtype has no effect"):
        answer(expert_dtype="fp4")
