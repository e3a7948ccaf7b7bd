"""A loaded result answers as the run did that was saved."""

import json
from dataclasses import replace

import pytest
from pandas.testing import assert_frame_equal

import eidola_lite as el
from eidola_lite.profiles import Write
from eidola_lite.results.stored_metrics import metrics_entry
from eidola_lite.studies.search.parts import bill_of_materials
from eidola_lite.workloads.base import WORKLOADS

STEP = "transformer_step:model=llama3-8b,layers=1,gpus=2,tensor=2"
ANSWER = "llm_inference:model=llama3-8b,layers=1,gpus=1,output=2"


@pytest.fixture
def loaded(tmp_path):
    def saved_and_opened(result):
        result.save(tmp_path / "run.eidola")
        return el.load_result(tmp_path / "run.eidola")

    return saved_and_opened


def test_jobs_stay_apart(loaded):
    small, large = (el.Profile({0: [Write(1, size)]}, name=size) for size in ("1MB", "3MB"))
    jobs = el.jobs(loaded(el.simulate(small.alongside(large), "switch:bandwidth=100GB/s,latency=0")))
    assert list(jobs.job) == ["1MB", "3MB"]
    assert list(jobs.slowdown) == pytest.approx([20 / 10, 40 / 30])


@pytest.mark.parametrize(
    ("work", "column"),
    [
        (el.load_profile(STEP, repeat=2).alongside(el.load_profile("handoff")), "tokens_per_s_per_gpu"),
        (ANSWER, "total_saved_share"),
        ("ping_pong", "round_trip_s"),
    ],
)
def test_what_ifs_keep_the_workloads_metrics(loaded, work, column):
    result = el.simulate(work, "dgx-h100:gpus_per_node=2")
    table = el.what_if(loaded(loaded(result)))
    assert column in table
    assert_frame_equal(table, el.what_if(result))


def test_a_file_that_cannot_work_out_its_metrics_anew_still_has_what_ifs(tmp_path):
    run = el.simulate(ANSWER, "dgx-h100").run
    early = el.Result(replace(run, profile=replace(run.profile, metrics=None)))
    assert el.what_if(early).saved_share.max() > 0
    early.save_report(tmp_path / "run.html", what_if=True)


def test_the_report_names_the_machines_keys(loaded, tmp_path):
    loaded(el.simulate("handoff", "pair:bandwidth_scale=2")).save_report(tmp_path / "run.html", what_if=False)
    assert "pair:bandwidth_scale=2" in (tmp_path / "run.html").read_text()


def test_a_wide_domain_keeps_its_second_tier_of_links(loaded):
    machine = loaded(el.simulate("handoff", "dgx-h100:nodes=2,domain=16")).topology
    assert bill_of_materials(machine)["link", "peer", 450e9] == 2 * 16


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_workloads_metrics_fit_in_a_file(name):
    metrics = el.load_profile(name).build(el.load_topology("dgx-h100"), 0).data.metrics
    assert (json.loads(json.dumps(metrics_entry(metrics))) is None) == (metrics is None)
