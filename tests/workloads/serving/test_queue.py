"""The queue against queueing theory, and the rules by which batches are formed."""

import numpy as np
import pytest
from pytest import approx

import eidola_lite as el
from eidola_lite.workloads.serving import front_end
from eidola_lite.workloads.serving.front_end import FrontEnd
from tests.workloads.serving.small import TOKEN_CACHE, WITH_EXPERTS, machine, most_at_once, serve

ONE_AT_A_TIME = {"prompt": 4096, "output": 1, "max_batch": 1}


@pytest.fixture(scope="module")
def alone():
    """The time to the first token of a request that waits for nobody, and the time for which it holds the worker."""
    request = serve(concurrency=1, requests=1, **ONE_AT_A_TIME).requests.iloc[0]
    return request.first_token_s, request.end_s - request.start_s


@pytest.mark.parametrize("load", [0.3, 0.7])
def test_one_request_at_a_time_waits_as_in_m_d_1(alone, load):
    alone_s, service_s = alone
    metrics = serve(rate=load / service_s, **ONE_AT_A_TIME).metrics
    assert metrics["first_token_s"] - alone_s == approx(load * service_s / (2 * (1 - load)), rel=0.1)
    assert metrics["requests_per_s"] == approx(load / service_s, rel=0.02)
    assert metrics["keeps_up"]


@pytest.mark.parametrize("load", [1.1, 50])
def test_a_rate_that_cannot_be_held_is_said_with_the_one_that_can(alone, load):
    _, service_s = alone
    result = serve(rate=load / service_s, requests=2000, **ONE_AT_A_TIME)
    assert not result.metrics["keeps_up"]
    assert result.metrics["requests_per_s"] == approx(1 / service_s, rel=0.01)
    assert any("cannot hold this rate" in each for each in result.warnings)
    assert "cannot hold" in result.explain()


def test_the_requests_in_the_system_are_the_rate_times_the_time_in_it():
    result = serve(rate=300, requests=1500, prompt=256, output=32, spread=0.5)
    table, metrics = result.requests, result.metrics
    moments = np.linspace(0.2, 0.9, 500)[:, None] * table.arrival_s.max()
    in_the_system = ((table.arrival_s.to_numpy() <= moments) & (moments < table.end_s.to_numpy())).sum(axis=1).mean()
    total_s = metrics["first_token_s"] + 31 * metrics["token_s"]
    assert in_the_system == approx(metrics["requests_per_s"] * total_s, rel=0.05)


def test_a_closed_loops_default_figures_are_those_of_a_long_run():
    keys = {"concurrency": 24, "prompt": 512, "output": 32, "spread": 0.5}
    usual, long = serve(**keys), serve(requests=2400, **keys)
    assert usual.metrics["requests_per_s"] == approx(2400 / long.makespan_s, rel=0.05)
    assert usual.metrics["tokens_per_s_per_gpu"] == approx(long.requests.output.sum() / long.makespan_s, rel=0.05)
    assert usual.metrics["first_token_s"] == approx(long.requests.first_token_s[1200:].mean(), rel=0.05)
    assert most_at_once(usual.requests.arrival_s, usual.requests.end_s) == 24
    assert not usual.requests.measured[:24].any()


@pytest.mark.parametrize(("max_batch", "warm_up"), [(1024, 64), (100, 300)])
def test_many_users_warm_up_for_a_whole_round_only_if_they_queue(max_batch, warm_up, monkeypatch):
    monkeypatch.setattr(front_end, "_SHORT_WARM_UP", 64)
    table = serve(concurrency=300, max_batch=max_batch, prompt=16, output=300).requests
    assert table.measured.argmax() == warm_up
    first_s = table.first_token_s[warm_up:]
    assert first_s[:100].mean() == approx(first_s[-100:].mean(), rel=0.05)


def test_too_few_requests_are_all_measured_and_said_to_be_too_few():
    result = serve(concurrency=8, requests=8, output=4)
    assert result.metrics["tokens_per_s_per_gpu"] == approx(8 * 4 / result.makespan_s)
    assert any("too few for a steady state" in each for each in result.warnings)


def test_a_long_prompt_is_taken_in_chunks():
    result = serve(concurrency=1, requests=1, prompt=2500, chunk=1000, output=1)
    assert (result.phases.name == "prefill").sum() == 3


def test_prompts_fill_what_the_answers_leave_of_a_chunk():
    """The first takes all 100 tokens. Beside its answer the second gets 99, and so needs two iterations."""
    result = serve(concurrency=2, requests=2, prompt=100, chunk=100, output=10)
    assert (result.phases.name == "prefill").sum() == 3
    assert result.requests.token_other_prefills_s.tolist()[0] > 0 == result.requests.token_other_prefills_s[1]


def test_a_batch_never_exceeds_max_batch():
    table = serve(concurrency=12, requests=40, max_batch=5, output=8, spread=0.5).requests
    assert most_at_once(table.start_s, table.end_s) == 5


def test_requests_wait_for_room_in_the_cache():
    keys = {"concurrency": 12, "requests": 40, "prompt": 4000, "output": 96}
    one_request = 4096 * TOKEN_CACHE
    usual = serve(**keys).metrics
    reserved = 80 * 2**30 - usual["weights_bytes"] - usual["activations_bytes"] - 3.5 * one_request
    small = machine().with_accelerators(machine().accelerator(0).with_figures(software={"reserved_gb": reserved / 1e9}))
    result = serve(small, **keys)
    assert most_at_once(result.requests.start_s, result.requests.end_s) == 3
    assert result.metrics["fits"]


@pytest.mark.parametrize(
    "keys",
    [
        {"rate": 200, "workers": 2, "tensor": 1},
        {"concurrency": 6, "workers": 2, "tensor": 1, "prefill_workers": 2},
        {"concurrency": 7, "data": 2, "expert": 2, **WITH_EXPERTS},
    ],
)
def test_iterations_played_at_once_end_as_they_do_one_by_one(keys, monkeypatch):
    keys = keys | {"requests": 30, "output": 60, "spread": 0.5}
    at_once = serve(machine(4), **keys)
    monkeypatch.setattr(FrontEnd, "quiet_until_s", lambda *_: 0.0)
    one_by_one = serve(machine(4), **keys)
    assert len(at_once.phases) < 0.7 * len(one_by_one.phases)
    for column in ("first_token_s", "end_s"):
        assert at_once.requests[column].tolist() == approx(one_by_one.requests[column].tolist(), rel=2e-3)


def test_a_cache_that_outgrows_its_window_stops_slowing_the_iterations(monkeypatch):
    work = el.workloads.llm_serving("gpt-oss-20b", layers=2, concurrency=512, requests=512, prompt=8, output=400)
    at_once = el.simulate(work, machine())
    monkeypatch.setattr(FrontEnd, "quiet_until_s", lambda *_: 0.0)
    assert at_once.makespan_s == approx(el.simulate(work, machine()).makespan_s, rel=1e-3)


def test_each_repeat_starts_with_an_empty_queue():
    once, twice = (serve(concurrency=2, requests=6, output=4, repeat=times) for times in (1, 2))
    assert twice.makespan_s == approx(2 * once.makespan_s, rel=1e-3)
    assert twice.metrics == once.metrics
