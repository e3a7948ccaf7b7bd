"""Files that earlier releases wrote, or read. Never write them anew: they stand for what users have stored."""

import json
import shutil

import pytest
from pytest import approx

import eidola_lite as el
from tests.conftest import ROOT

STORED = ROOT / "tests/stored"
RING = "switch:gpus=8,bandwidth=100GB/s,latency=1us"
each_release = pytest.mark.parametrize("folder", [STORED / "first_release", STORED / "second_release"], ids="12")


@each_release
def test_a_result_opens_with_every_table_and_its_inputs(folder):
    """GPU 0 computes for 10 us, and its write of 1 MB lands at 21. Two workgroups wait for it, and compute for 5.

    An all-reduce of 2 MB follows, in two steps of 11 us.
    """
    result = el.load_result(folder / "result.eidola")
    assert (result.makespan_s, str(result.sync), len(result.phases), len(result.workgroups)) == (48e-6, "ideal", 11, 2)
    assert list(result.writes.landed_s * 1e6) == approx([21, 32, 37, 47, 48])
    assert list(result.gpus.finish_s * 1e6) == approx([47, 48])
    assert result.links.bytes.tolist() == [3e6, 2e6]
    assert result.collectives.time_s.tolist() == approx([22e-6])
    terms = {term: time_s * 1e6 for term, time_s in result.breakdown_s.items() if time_s}
    assert terms == approx({"compute": 10 + 5, "latency": 3 * 1, "bandwidth": 3 * 10})
    assert (len(result.gpu_time), result.critical_path.end_s.max()) == (2, approx(48e-6))
    assert "48 us" in result.explain()
    assert result.profile == el.load_profile(folder / "profile.yaml")
    assert el.simulate(result.profile, result.topology, result.sync).makespan_s == approx(48e-6)


@each_release
def test_a_profile_and_a_topology_give_the_time_that_they_gave(folder):
    assert el.simulate(folder / "profile.yaml", folder / "topology.yaml", "ideal").makespan_s == approx(48e-6)


@each_release
def test_a_saved_preset_keeps_its_links_and_its_library(folder):
    machine = el.load_topology(folder / "preset.yaml")
    route = machine.route(0, 8)
    assert (len(machine.gpus), machine.accelerator().name) == (16, "H100")
    assert [machine.graph.edges[link]["bandwidth"] for link in zip(route, route[1:])] == [50e9, 50e9]
    assert machine.library is not None


@each_release
def test_a_store_opens_as_its_sweep_and_keeps_its_runs_when_resumed(folder, tmp_path):
    """A ring's 14 steps take 2 us each, and 10 us for each 8 MB."""
    store = shutil.copytree(folder / "store", tmp_path / "store")
    sweep = el.load_sweep(store)
    assert (sweep.points.makespan_s.tolist(), sweep.points.leader.tolist()) == ([168e-6, 308e-6], ["bandwidth"] * 2)
    assert "bandwidth" in sweep.explain()
    again = el.sweep("all_reduce", RING, vary="workload.bytes=8MB+16MB", store=store, workers=1)
    assert again.points.makespan_s.tolist() == approx([168e-6, 308e-6])
    assert (store / "runs.jsonl").read_text().startswith((folder / "store/runs.jsonl").read_text())


def test_prices_and_a_searchs_store_give_the_document_that_they_gave(tmp_path):
    """Eight GPUs at 25,000, eight ports at 100, and eight links at 50 or at 80."""
    folder = STORED / "second_release"
    found = el.search(
        "all_reduce:bytes=8MB",
        RING,
        over="topology.bandwidth=100GB/s+200GB/s",
        minimize="cost",
        within="200us",
        prices=folder / "prices.yaml",
        store=shutil.copytree(folder / "search_store", tmp_path / "store"),
        workers=1,
    )
    assert found.designs.cost.tolist() == [8 * (25_000 + 100 + 50), 8 * (25_000 + 100 + 80)]
    stored, now = json.loads((folder / "search.json").read_text()), found.to_dict()
    assert now["left_out"].items() >= stored["left_out"].items()
    for key in ("format", "cost_unit", "gap", "bill"):
        assert now[key] == stored[key], key
    for old, new in zip([stored["best"], *stored["designs"]], [now["best"], *now["designs"]], strict=True):
        for key in ("settings", "makespan_s", "time_s", "least_s", "cost", "metrics", "breakdown_s", "command"):
            assert new[key] == approx(old[key]), key


def test_a_search_opens_whole():
    found = el.load_sweep(STORED / "second_release/search.json")
    assert found.designs.makespan_s.tolist() == [168e-6, 98e-6]
    assert (found.best["cost"], found.bill.cost.tolist()) == (201_200, [8 * 25_000, 8 * 50, 8 * 100])
    assert (len(found.pareto), sum(found.left_out.values())) == (2, 0)
    assert "100 GB/s" in found.explain()


def test_files_of_the_first_versions_still_open():
    """The work is `handoff`, then an all-reduce of 2 MB. Its first step shares the link with the handoff, so GPU 1
    joins at 31 + 5 us, and two steps of 11 us follow.
    """
    result = el.load_result(STORED / "result_1.eidola")
    assert (result.makespan_s, len(result.writes)) == (58e-6, 5)
    assert sum(result.breakdown_s.values()) == pytest.approx(58e-6)
    machine = el.load_topology(STORED / "topology_1.yaml")
    assert machine.library.values["LL.launch"] == 6.6e-6
    assert el.simulate(STORED / "profile_1.yaml", machine.with_library(None), "ideal").makespan_s == 58e-6
    sweep = el.load_sweep(STORED / "sweep_1.json")
    assert (sweep.verdict, sweep.crossovers["at"][0]) == ("confirmed", pytest.approx(1.6e6, rel=1e-3))


def test_a_result_of_the_third_version_opens_with_its_noise_and_its_culprit():
    """A replay of four GPUs that compute for 100 us and meet, ten times. GPU 2 takes 150, and a ring about 6 x 12."""
    result = el.load_result(STORED / "result_3.eidola")
    assert (result.makespan_s, len(result.phases)) == (approx(10 * (150 + 6 * 12) * 1e-6, rel=0.02), 4 * 20)
    assert result.gpus.compute_s.tolist() == approx([1e-3, 1e-3, 1.5e-3, 1e-3])
    assert (result.culprits.gpu.tolist(), result.culprits.cost_s[0]) == ([2], approx(10 * 50e-6, rel=0.1))


def test_files_of_the_second_versions_still_open():
    """Four GPUs, folded to one: a launch of 2.5 us, a read of 12, a write of 11, and six steps of 11."""
    result = el.load_result(STORED / "result_2.eidola")
    assert (result.makespan_s, len(result.phases), result.writes_from(3).dst[0]) == (91.5e-6, 24, 2)
    assert el.simulate(STORED / "profile_2.yaml", result.topology, "ideal").makespan_s == 91.5e-6
