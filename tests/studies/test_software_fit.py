"""`calibrate` on measured steps and answers. The times here are synthetic."""

import pytest
from pytest import approx

import eidola_lite as el
from eidola_lite.catalog.rates import step_figures
from eidola_lite.studies.calibration.software_fit import FIGURES_OF, power_of, with_software

STEP = "transformer_step:model=llama3-8b,layers=2,vocabulary=0,tensor=1,sharding=parameters,tokens=8192"
ANSWER = "llm_inference:model=llama3-8b,layers=2,tensor=1"
NODE = "dgx-h100:gpus_per_node=2"


def calibrated(tmp_path, *rows):
    (table := tmp_path / "steps.csv").write_text("\n".join(["workload,time_s,metric", *rows]))
    return el.calibrate(table, NODE)


def time_s(work, machine):
    return el.simulate(work, machine).makespan_s


@pytest.fixture(scope="module")
def slower(tmp_path_factory):
    """A fit to one step that took a quarter longer than usual."""
    return calibrated(tmp_path_factory.mktemp("fit"), f'"{STEP}",{1.25 * time_s(STEP, NODE)},')


def test_one_step_is_met_and_carries_over_to_other_layouts(slower):
    assert slower.error_before == approx(1 - 1 / 1.25)
    assert slower.error < 0.01
    assert not slower.warnings
    other = STEP.replace("tokens=8192", "tokens=16384,recompute=full")
    assert time_s(other, slower.topology) / time_s(other, NODE) == approx(1.25, rel=0.04)


def test_the_saved_machine_grows_and_its_network_costs_what_it_did(slower, tmp_path):
    slower.topology.save(path := tmp_path / "mine.yaml")
    assert time_s(STEP, path) == time_s(STEP, slower.topology)
    assert time_s(STEP, f"{path}:nodes=2") == time_s(STEP, el.load_topology(slower.topology, nodes=2))
    starved = "nodes=2,network_bandwidth=0.1GB/s"
    assert time_s(STEP, f"{path}:{starved}") == approx(time_s(STEP, f"{NODE},{starved}"), rel=0.01)


def test_a_metric_says_what_was_timed(tmp_path):
    usual = el.simulate(ANSWER, NODE).metrics
    fit = calibrated(
        tmp_path, f'"{ANSWER}",{1.3 * usual["token_s"]},token_s', f'"{ANSWER}",{usual["first_token_s"]},first_token_s'
    )
    found = el.simulate(ANSWER, fit.topology).metrics
    assert (found["token_s"], found["first_token_s"]) == approx(
        (1.3 * usual["token_s"], usual["first_token_s"]), rel=0.05
    )


@pytest.mark.parametrize("load", ["concurrency=8,requests=64", "rate=40,requests=100"])
def test_one_serving_run_finds_a_slower_engine(tmp_path, load):
    serving = "llm_serving:model=qwen3-30b-a3b,layers=4,tensor=1,prompt=512,output=64"
    usual = step_figures()
    slow = {name: usual[name] * 1.3 ** power_of(name) for name in FIGURES_OF["llm_inference"]}
    theirs = with_software(el.load_topology(NODE), slow)
    fit = calibrated(
        tmp_path, f'"{serving},{load}",{el.simulate(f"{serving},{load}", theirs).metrics["token_s"]},token_s'
    )
    assert fit.error_before > 0.15 and fit.error < 0.01
    other = f"{serving},concurrency=64,requests=256"
    found, true = (el.simulate(other, machine).metrics["token_s"] for machine in (fit.topology, theirs))
    assert found == approx(true, rel=0.07)


def test_a_time_in_the_wrong_unit_is_doubted(tmp_path):
    assert "seldom explains" in calibrated(tmp_path, f'"{STEP}",{1000 * time_s(STEP, NODE)},').warnings[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([f'"{STEP}",1,token_s'], "line 2.*metric"),
        (['"llm_serving:layers=1",1,requests_per_s'], "line 2.*metric.*token_s"),
        ([f'"{STEP}",1,', "ping_pong,1e-6,"], "line 2 is a step.*line 3 a kernel"),
    ],
)
def test_bad_rows_are_refused_with_their_place(tmp_path, rows, message):
    with pytest.raises(el.InputError, match=message):
        calibrated(tmp_path, *rows)


def test_a_cost_may_be_zero_and_a_rate_may_not():
    assert el.Accelerator("H100", software={"token_gap_us": 0}).software == {"token_gap_us": 0}
    for figures in {"gemm_share": 0}, {"token_gap_us": -1}:
        with pytest.raises(el.InputError, match=next(iter(figures))):
            el.Accelerator("H100", software=figures)


def test_an_unknown_figure_is_refused():
    with pytest.raises(el.InputError, match="gemm_share"):
        el.Accelerator("H100", software={"gem_share": 0.8})
