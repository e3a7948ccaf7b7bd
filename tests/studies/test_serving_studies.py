"""Comparisons, sweeps and searches of `llm_serving`."""

import pytest
from pytest import approx

import eidola_lite as el
from eidola_lite.errors import InputError
from eidola_lite.studies.outcomes.serving_curves import at_equal_speeds
from tests.workloads.serving.small import SMALL, machine, serve

KEYS = {"prompt": 2048, "output": 16, "requests": 40}
WORK = el.workloads.llm_serving(**SMALL, **KEYS, tensor=2)
MACHINES = [f"switch:gpus=2,accelerator=H100,bandwidth={rate}" for rate in ("400GB/s", "5GB/s")]


def test_a_comparison_names_the_cause_in_a_request():
    work = el.workloads.llm_serving(**SMALL, **KEYS, tensor=2, concurrency=1)
    comparison = el.compare(work, MACHINES, workers=1)
    assert comparison.best is comparison.results[0]
    assert "mostly from all-reduce in a request" in comparison.explain()


def test_machines_that_keep_up_with_the_same_arrivals_are_ranked_by_a_requests_time():
    work = el.workloads.llm_serving(**SMALL, **KEYS, tensor=2, rate=5)
    comparison = el.compare(work, MACHINES[::-1], workers=1)
    assert comparison.best is comparison.results[1]
    assert "time in all" in comparison.explain()
    found = el.search(el.workloads.llm_serving(**SMALL, **KEYS, rate=5), machine(2), over="layout", workers=1)
    assert [found.best["settings"][f"workload.{key}"] for key in ("workers", "tensor", "prefill_workers")] == [1, 1, 0]


def test_a_sweep_over_users_draws_a_curve_for_each_machine():
    swept = el.sweep(WORK, MACHINES, vary="workload.concurrency=1+8", workers=1)
    ax = swept.plot()
    assert (ax.get_xlabel(), ax.get_ylabel(), len(ax.lines)) == ("tokens/s per user", "tokens/s per GPU", 2)
    slow = serve(el.load_topology(MACHINES[1]), **KEYS, tensor=2, concurrency=8).metrics
    assert ax.lines[1].get_xydata()[1] == approx([1 / slow["token_s"], slow["tokens_per_s_per_gpu"]])


def test_curves_are_compared_at_equal_speeds_for_the_users():
    """On logarithmic axes, 20 tokens a second lies halfway between 40 and 10."""
    document = el.sweep("handoff", "pair", vary="topology.bandwidth_scale=1+2", workers=1).to_dict()
    document["parameters"][0]["name"] = load = "workload.concurrency"  # its scales are 1 and 2
    lines = {"a": [(40, 100), (10, 900)], "b": [(25, 50), (16, 200)]}
    document["alternatives"] = list(lines)
    document["runs"] = [
        {load: users, "tokens_per_s_per_user": x, "tokens_per_s_per_gpu": y, "fits": True, "alternative": name}
        | {"condition": "as given"}
        for name, line in lines.items()
        for users, (x, y) in enumerate(line, start=1)
    ]
    assert list(at_equal_speeds(document)) == [
        "At 20 tokens/s per user, a serves about 300 tokens/s per GPU against 100 for b: 3.00 times as many."
    ]


def test_a_search_finds_what_brute_force_finds_under_a_limit():
    keys = KEYS | {"concurrency": 8}
    runs = {
        (workers, tensor, prefill): serve(machine(3), **keys, **sizes).metrics
        for workers, tensor, prefill in [(1, 1, 0), (2, 1, 0), (3, 1, 0), (1, 2, 0), (1, 1, 1), (2, 1, 1), (1, 1, 2)]
        if (sizes := {"workers": workers, "tensor": tensor, "prefill_workers": prefill})
    }
    limit_s = 1.02 * runs[1, 1, 1]["token_s"]  # which a lone worker, held up by its prefills, misses
    assert runs[1, 1, 0]["token_s"] > limit_s
    most = max(metrics["tokens_per_s_per_gpu"] for metrics in runs.values() if metrics["token_s"] <= limit_s)
    work = el.workloads.llm_serving(**SMALL, **keys)
    found = el.search(work, machine(3), over="layout", within={"token_s": limit_s}, workers=1)
    assert found.best["metrics"]["tokens_per_s_per_gpu"] == approx(most)
    assert found.best["settings"]["workload.prefill_workers"] > 0


def test_a_search_without_a_load_finds_the_most_users_that_keep_the_limits():
    keys = {"tensor": 1, "prefill_workers": 0, "prompt": 2048, "output": 64}
    limit_s = 1.03 * serve(**keys, concurrency=16).metrics["token_s"]
    work = el.workloads.llm_serving(**SMALL, **keys)
    found = el.search(work, machine(), over="layout", within=f"first_token=1s,token_s={limit_s}s", workers=1)
    assert found.best["settings"]["workload.concurrency"] == 16
    assert "time per later token at most" in repr(found)


def test_a_search_says_which_limit_no_layout_keeps():
    work = el.workloads.llm_serving(**SMALL, **KEYS, concurrency=2)
    found = el.search(work, machine(), over="layout", within="first_token_s=1us", workers=1)
    assert found.best is None
    assert "No design keeps the limits" in found.explain() and "against 1 us" in found.explain()


@pytest.mark.parametrize(
    ("spec", "within", "message"),
    [
        ("llm_serving:model=llama3-405b", None, "no design fits in memory"),
        ("llm_serving:layers=1,concurrency=1,requests=3", "tokn_s=5ms", "tokn_s.*token_s"),
        ("llm_serving", "token_s=5%", "is a value"),
    ],
)
def test_a_search_that_cannot_be_made_says_why(spec, within, message):
    with pytest.raises(InputError, match=message):
        el.search(spec, machine(), over="layout", within=within, workers=1)
