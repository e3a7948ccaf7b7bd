"""An iteration's time is the engine's, on the run's machine and with its policy."""

import pytest
from pytest import approx

import eidola_lite as el
from eidola_lite.workloads.serving.collectives import WorkerCollectives
from eidola_lite.workloads.serving.interpolation import interpolated
from eidola_lite.workloads.serving.pools import WorkerPool
from eidola_lite.workloads.transformer.keys import model_of
from eidola_lite.workloads.transformer.mesh import Mesh
from tests.workloads.serving.small import SMALL, TOKEN_CACHE, WITH_EXPERTS, machine, serve

FEW = {"concurrency": 4, "requests": 4, "prompt": 64, "output": 8}


@pytest.mark.parametrize(
    ("keys", "batch"),
    [({"model": "llama3-8b", "tensor": 4}, 11), ({"model": "qwen3-30b-a3b", "tensor": 2, "expert": 2}, 45)],
)
def test_a_token_takes_as_long_as_a_direct_run_of_the_layers(keys, batch):
    """Neither batch is among the sizes that the engine is asked about."""
    keys = keys | {"layers": 8, "prompt": 150, "output": 3, "gpus": keys["tensor"]}
    direct = el.simulate(el.workloads.llm_inference(batch=batch, **keys), "dgx-h100").metrics
    served = el.simulate(el.workloads.llm_serving(concurrency=batch, requests=batch, **keys), "dgx-h100").metrics
    assert served["token_s"] == approx(direct["token_s"], rel=0.02)


@pytest.mark.parametrize(("method", "tensor", "data"), [("all_reduce_s", 4, 1), ("exchange_s", 1, 4)])
def test_interpolated_collectives_are_within_two_percent_of_direct_runs(method, tensor, data):
    """The all-reduce changes its kernel twice among these sizes."""
    node, pool = el.load_topology("dgx-h100"), WorkerPool(model_of({"model": "mixtral-8x7b"}), None, 1, tensor, data, 4)
    mesh, served = Mesh(range(4), tensor, data=data, expert=4), pool.served_on(node.accelerator(0))
    direct = getattr(WorkerCollectives(mesh, served, node, lambda work: el.simulate(work, node).makespan_s), method)
    between = interpolated(direct, 0.03)
    for tokens in (23, 141, 200, 1100):
        assert between(tokens) == approx(direct(tokens), rel=0.02)


def test_interpolation_finds_a_step():
    stepped = interpolated(lambda tokens: 100 + tokens + 200 * (tokens > 700), 0.01)
    assert [stepped(tokens) for tokens in (300, 700, 701, 1000)] == approx([400, 800, 1001, 1300])


def test_a_slower_link_adds_the_time_of_the_all_reduces_bytes():
    """In each of 8 all-reduces a GPU sends its peer 4 tokens of 2,048 bytes."""
    fast, slow = (serve(machine(2, rate), tensor=2, **FEW).metrics["token_s"] for rate in ("1GB/s", "0.5GB/s"))
    assert slow - fast == approx(8 * 4 * 2048 * (1 / 0.5e9 - 1 / 1e9), rel=0.05)


def test_a_monitor_adds_its_wake_latency_to_each_all_reduce():
    quick, slow = (serve(machine(2), f"monitor:wake_latency={us}us", tensor=2, **FEW).requests for us in (1, 11))
    assert (slow.token_all_reduce_s - quick.token_all_reduce_s).mean() == approx(8 * 10e-6, rel=0.01)


def test_the_exchange_sends_each_token_to_its_experts():
    """A GPU's 2 tokens pick 2 experts each, of which 3 in 4 lie elsewhere. They go there and back in 4 layers."""
    keys = WITH_EXPERTS | FEW | {"data": 4, "expert": 4, "concurrency": 8, "requests": 8}
    fast, slow = (serve(machine(4, rate), **keys).requests for rate in ("0.2GB/s", "0.1GB/s"))
    sent = 4 * 2 * (2 * 2 * 3 / 4) * 2048
    assert (slow.token_exchange_s - fast.token_exchange_s).mean() == approx(sent * (1 / 0.1e9 - 1 / 0.2e9), rel=0.05)


def test_a_slow_link_or_gpu_slows_only_its_own_worker():
    def by_worker(column, topology, **keys):
        return serve(topology, workers=2, tensor=2, **FEW | keys).requests.groupby("gpu")[column].mean().tolist()

    healthy, slowed = by_worker("token_all_reduce_s", machine(4, slow_links="3-switch@0.001"))
    assert slowed > 2 * healthy == approx(2 * by_worker("token_all_reduce_s", machine(4))[0])
    for straggler in (2, 3):
        healthy, slowed = by_worker("token_weights_s", machine(4), stragglers={straggler: 1.5})
        assert slowed == approx(1.5 * healthy)


def test_a_link_that_slows_in_mid_run_slows_the_iterations_from_then_on():
    keys = {"tensor": 2, "concurrency": 1, "requests": 4, "prompt": 64, "output": 8}
    healthy = serve(machine(2), **keys).requests
    always = serve(machine(2, slow_links="1-switch@0.001"), **keys).requests
    later = serve(machine(2, slow_links=f"1-switch@0.001@{healthy.end_s[1]}s.."), **keys).requests
    assert later.token_s[[0, 3]].tolist() == approx([healthy.token_s[0], always.token_s[3]], rel=1e-3)


def test_a_worker_whose_gpus_are_parted_stands_still_until_the_link_is_back():
    healthy = serve(machine(2), tensor=2, **FEW).makespan_s
    cut = f"0-switch@{healthy / 2}s.."
    delayed = serve(machine(2, cut_links=f"{cut}{healthy / 2 + 1}s"), tensor=2, **FEW)
    assert delayed.makespan_s == approx(healthy + 1, abs=healthy / 8)  # the iteration under way still ends
    with pytest.raises(el.InputError, match="part the worker on GPUs 0-1 for good"):
        serve(machine(2, cut_links=cut), tensor=2, **FEW)


@pytest.mark.parametrize(("prefill_tensor", "tensor"), [(1, 1), (2, 1), (1, 2), (2, 2)])
def test_a_cache_moves_as_writes_over_the_links(prefill_tensor, tensor):
    keys = {"tensor": tensor, "prefill_workers": 1, "prefill_tensor": prefill_tensor, "prompt": 1000, "output": 2}
    result = serve(machine(4, "1GB/s"), concurrency=1, requests=1, **keys)
    assert result.writes.query("bytes > 8").bytes.sum() == 1000 * TOKEN_CACHE
    narrowest = min(prefill_tensor, tensor) * 1e9
    assert result.requests.first_token_moving_cache_s[0] == approx(1000 * TOKEN_CACHE / narrowest, rel=0.01)


def test_caches_contend_for_the_link_of_the_worker_that_decodes():
    result = serve(machine(3, "1GB/s"), tensor=1, prefill_workers=2, concurrency=2, requests=2, prompt=1000, output=2)
    assert result.requests.first_token_moving_cache_s.tolist() == approx([2 * 1000 * TOKEN_CACHE / 1e9] * 2, rel=0.01)


def test_prefill_workers_spare_the_answers_other_prefills():
    keys = {"tensor": 1, "concurrency": 8, "requests": 40, "output": 16, "spread": 0.5}
    assert serve(machine(2), **keys).requests.token_other_prefills_s.sum() > 0
    apart = serve(machine(2), prefill_workers=1, **keys)
    assert apart.requests.token_other_prefills_s.sum() == 0
    metrics, output = apart.metrics, apart.requests.query("measured").output.mean()
    assert metrics["tokens_per_s_per_gpu"] == approx(metrics["requests_per_s"] * output / 2)


def test_what_ifs_time_the_iterations_on_the_changed_machine():
    work = el.workloads.llm_serving(**SMALL | FEW | {"prompt": 2048, "tensor": 2})
    table = el.what_if(el.simulate(work, machine(2, "10GB/s")), workers=1).set_index("change")
    assert table.makespan_s["twice the bandwidth"] == approx(el.simulate(work, machine(2, "20GB/s")).makespan_s)
    faster = machine(2, "10GB/s").with_accelerators("H100:bf16_flops=1978TFLOP/s,fp16_flops=1978TFLOP/s")
    assert table.makespan_s["twice the compute"] == approx(el.simulate(work, faster).makespan_s, rel=1e-3)
