"""The keys of `llm_serving`, its files of requests, and its results."""

import re

import pytest
from pandas.testing import assert_frame_equal
from pytest import approx

import eidola_lite as el
from eidola_lite.errors import InputError
from tests.workloads.serving.small import SMALL, WITH_EXPERTS, machine, serve

FILES = {
    "ours": "arrival_s,prompt,output\n0,100,5\n2.5,300,1\n1,200,7\n",
    "azure": "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 23:59:59.0000000,100,5\n"
    "2023-11-17 00:00:00.0000000,200,7\n2023-11-17 00:00:01.5000000,300,0\n",
    "azure with a zone": "TIMESTAMP,ContextTokens,GeneratedTokens\n2024-05-10 00:00:00+00:00,100,5\n"
    "2024-05-10 00:00:01.000000+00:00,200,7\n2024-05-10 01:00:02.500000+01:00,300,1\n",
    "vidur": "arrived_at,num_prefill_tokens,num_decode_tokens\n10.0,100,5\n11.0,200,7\n12.5,300,1\n",
    "a german spreadsheet": "\ufeffArrival_s;Prompt;Output\r\n0;100;5\r\n1;200;7\r\n2,5;300;1\r\n",
}


@pytest.fixture
def file_with(tmp_path):
    def written(content):
        (tmp_path / "requests.csv").write_text(content, encoding="utf-8")
        return tmp_path / "requests.csv"

    return written


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_a_file_gives_the_arrivals_and_the_lengths(file_with, content):
    table = serve(requests=file_with(content)).requests
    assert table.arrival_s.tolist() == approx([0, 1, 2.5])
    assert (table.prompt.tolist(), table.output.tolist()) == ([100, 200, 300], [5, 7, 1])
    assert table.measured.all()


def test_users_may_ask_a_files_lengths(file_with):
    table = serve(requests=file_with("num_prefill_tokens,num_decode_tokens\n10,2\n20,3\n"), concurrency=1).requests
    assert (table.prompt.tolist(), table.arrival_s[1]) == ([10, 20], table.end_s[0])


def test_a_runs_own_table_plays_the_same_requests_again(tmp_path):
    first = serve(rate=100, requests=20, output=8, spread=0.5)
    first.save_csv(tmp_path)
    again = serve(requests=tmp_path / "requests.csv")
    assert again.requests.end_s.tolist() == approx(first.requests.end_s.tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n", "no header row names the columns of requests"),
        ("when,prompt,output\n0,10,2\n", "it has no times"),
        ("arrival_s,prompt,output\n", "no request under its header"),
        ("arrival_s,prompt,output\n0,10,2\n1,many,2\n", "line 3: prompt must be a number"),
        ("arrival_s,prompt,output\n0,10,-2\n", "line 2: output"),
        ("TIMESTAMP,ContextTokens,GeneratedTokens\n16/11/2023 18:17,10,2\n", "line 2: TIMESTAMP must be seconds or"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(file_with, content, message):
    with pytest.raises(InputError, match=f"requests.csv.*{message}"):
        serve(requests=file_with(content))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"concurrency": 2, "rate": 1}, "concurrency or rate, not both"),
        ({"spread": 1.5}, "spread is a share from 0 to 1"),
        ({"requests": 10**6}, "the limit is 200,000"),
        ({"tensor": 2, "workers": 2, "prefill_workers": 1}, "that is 6 GPUs, and there are 4"),
        ({"prefill_tensor": 2}, "prefill_tensor has no effect without prefill_workers"),
        ({"tensor": 1, "data": 2, "expert": 4, **WITH_EXPERTS}, "must divide a worker's GPUs"),
        ({"expert": 2}, "expert"),
        ({"jitter": 0.1}, "skew and jitter have no meaning"),
    ],
)
def test_keys_that_cannot_be_served_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        serve(machine(4), **keys)


def test_a_model_that_does_not_fit_says_by_how_much_and_is_still_served():
    with pytest.warns(UserWarning, match="does not fit in memory") as caught:
        metrics = el.simulate("llm_serving:model=llama3-70b,concurrency=1,requests=3", machine()).metrics
    excess_gb = float(re.search(r"by ([\d.]+) GB", str(caught[0].message))[1])
    assert excess_gb == approx(141.1 - 85.9, abs=5)  # the weights less 80 GiB, and a little for the rest
    assert not metrics["fits"] and metrics["token_s"] > 139e9 / 3350e9


def test_workers_stay_inside_their_nodes():
    keys = WITH_EXPERTS | {"data": 6, "expert": 6, "prefill_workers": 1, "concurrency": 6, "requests": 6, "output": 2}
    writes = serve("dgx-h100:nodes=2", **keys).writes.query("bytes > 8")
    assert (set(writes.src), set(writes.dst)) == (set(range(8, 14)), set(range(6)))


@pytest.fixture(scope="module")
def served():
    keys = WITH_EXPERTS | {"tensor": 2, "data": 2, "expert": 4, "prefill_workers": 1, "prefill_data": 1}
    return serve(machine(6, "20GB/s"), concurrency=6, requests=30, prompt=128, output=8, spread=0.5, **keys)


def test_the_explanation_splits_both_times(served):
    later, first = re.findall(r"token takes [^:]+: (.*?%)\.", served.explain())
    measured = served.requests.query("measured")
    assert f"exchange {measured.token_exchange_s.mean() / served.metrics['token_s']:.0%}" in later
    assert "all-reduce" in later and "weights" in later and "prefills" not in later
    assert f"queueing {measured.first_token_queueing_s.mean() / served.metrics['first_token_s']:.0%}" in first
    assert measured.filter(regex="^token_.+_s").sum(axis=1).tolist() == approx(measured.token_s.tolist(), rel=0.01)


def test_a_saved_result_keeps_its_requests_and_has_a_report(served, tmp_path):
    served.save(tmp_path / "run.eidola")
    loaded = el.load_result(tmp_path / "run.eidola")
    assert_frame_equal(loaded.requests, served.requests)
    assert (loaded.metrics, loaded.explain()) == (served.metrics, served.explain())
    loaded.save_report(tmp_path / "run.html")
    assert "Each later token takes" in (tmp_path / "run.html").read_text()


def test_one_workload_gives_the_same_run_each_time():
    profile = el.workloads.llm_serving(**SMALL, concurrency=3, requests=9, output=4, spread=0.5).build(machine())
    assert el.simulate(profile, machine()).metrics == el.simulate(profile, machine()).metrics
