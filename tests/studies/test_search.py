import json
import shlex

import pytest

import eidola_lite as el
from eidola_lite.cli import main
from eidola_lite.profiles import Profile, Write
from eidola_lite.studies.search.parts import bill_of_materials
from eidola_lite.studies.search.prices import load_prices, total
from eidola_lite.workloads.transformer.layouts import layouts

RING = "switch:gpus=8,latency=1us"
RATES = "topology.bandwidth=50GB/s+100GB/s+200GB/s+400GB/s"
"""An all-reduce of 8 MB takes 28 us + 14 MB / rate: 308, 168, 98 and 63 us."""

SMALL = (
    "transformer_step:layers=2,hidden=2048,heads=2,vocabulary=8000,sequence=1024,batch=4,recompute=none,"
    "sharding=optimizer"
)
TWO_BY_TWO = "rail_optimized:nodes=2,gpus_per_node=2"
NETWORKS = ["5GB/s", "50GB/s"]


def rates(**options):
    return el.search("all_reduce:bytes=8MB", RING, **{"over": RATES, "workers": 1} | options)


@pytest.mark.parametrize(
    ("options", "rate", "time_us"),
    [
        ({}, 400e9, 63),
        ({"minimize": "cost"}, 50e9, 308),
        ({"minimize": "cost", "within": "60%"}, 200e9, 98),
        ({"minimize": "cost", "within": "50%"}, 400e9, 63),
        ({"minimize": "cost", "within": "200us"}, 100e9, 168),
    ],
)
def test_the_best_by_each_objective(options, rate, time_us):
    best = rates(**options).best
    assert (best["settings"], best["makespan_s"]) == ({"topology.bandwidth": rate}, pytest.approx(time_us * 1e-6))
    assert best["cost"] == 8 * 100 + 8 * (0.25 + 0.25) * rate / 50e9


def test_a_limit_that_nothing_meets_names_the_nearest():
    found = rates(within="50us")
    assert found.best is None
    assert "bandwidth=400 GB/s, takes 63 us: 13 us too long" in found.explain()


def test_close_designs_tie_and_the_reason_is_about_one_that_does_not():
    found = rates(over="topology.bandwidth=100GB/s+390GB/s+400GB/s")
    assert found.designs.tie.tolist() == [False, True, False]
    assert "166.7% slower, mostly from bandwidth (140 us against 35 us)" in found.explain()


def test_designs_that_differ_only_in_late_digits_are_told_apart():
    found = rates(over="workload.bytes=1000001+1000002")
    assert found.best["label"] == "bytes=1000001"


def test_a_spine_that_no_byte_reaches_is_not_just_called_free():
    found = el.search("all_reduce:gpus=8", "fat_tree", over="topology.oversubscription=1+4", minimize="cost", workers=1)
    assert found.best["settings"] == {"topology.oversubscription": 4}
    assert "no traffic reaches a spine" in found.explain()


def test_lists_of_machines_and_policies():
    found = el.search("handoff", ["pair", "pair:bandwidth_scale=2"], over="sync=spin+ideal", workers=1)
    assert found.best["settings"] == {"topology": "bandwidth_scale=2", "sync": "ideal"}
    assert (len(found.designs), found.best["makespan_s"]) == (4, pytest.approx(21e-6))


@pytest.fixture(scope="module")
def brute_force():
    """Every layout on every network, by plain calls of `simulate`."""
    runs = []
    for rate in NETWORKS:
        machine = el.load_topology(TWO_BY_TWO, network_bandwidth=rate)
        for layout in layouts("transformer_step", el.load_profile(SMALL).arguments, machine):
            run = el.simulate(el.load_profile(SMALL, **layout), machine)
            runs.append({"rate": rate, "makespan_s": run.makespan_s, **run.metrics})
    return runs


def small(**options):
    return el.search(
        SMALL, TWO_BY_TWO, over=["layout", {"topology.network_bandwidth": NETWORKS}], **{"workers": 1} | options
    )


def test_pruning_finds_what_brute_force_does(brute_force):
    found = small()
    assert len(found.designs) + found.left_out["bound"] == len(brute_force) > 2 * len(found.designs)
    fastest = [min(run["makespan_s"] for run in brute_force if run["rate"] == rate) for rate in NETWORKS]
    assert found.pareto.makespan_s.tolist() == fastest
    assert found.best["makespan_s"] == fastest[1]
    slowdown = fastest[0] / fastest[1] - 1
    for share, time_s in ((slowdown * 1.01, fastest[0]), (slowdown * 0.99, fastest[1])):
        assert small(minimize="cost", within=f"{share:%}").best["makespan_s"] == time_s


@pytest.mark.parametrize(("metric", "pick"), [("mfu", max), ("peak_memory_bytes", min), ("exposed_data_s", min)])
def test_a_metric_among_the_designs_that_keep_up(brute_force, metric, pick):
    limit_s = 1.3 * min(run["makespan_s"] for run in brute_force)
    expected = pick(run[metric] for run in brute_force if run["makespan_s"] <= limit_s)
    assert small(minimize=metric, within="30%").best["metrics"][metric] == expected


@pytest.fixture
def long_at_once(monkeypatch):
    monkeypatch.setattr("eidola_lite.studies.search.pruning.LONG_SEARCH", 0)


def test_a_long_search_ends_within_its_gap_of_brute_force(brute_force, long_at_once):
    found = small().to_dict()
    assert 0 < found["gap"] <= 0.02
    for rate in NETWORKS:  # the slower network is the cheaper one
        fastest_s = min(run["makespan_s"] for run in brute_force if run["rate"] == rate)
        rows = (row for row in found["designs"] if row["topology"].endswith("=5GB/s") or rate == NETWORKS[1])
        assert min(row["makespan_s"] for row in rows) * (1 - found["gap"]) <= fastest_s
    assert small(exhaustive=True).to_dict()["gap"] == 0


def test_a_search_whose_bounds_miss_a_straggler_ends_and_says_what_it_may_have_lost(long_at_once, monkeypatch):
    monkeypatch.setattr("eidola_lite.studies.search.pruning.MOST_RUNS", 2)
    found = el.search(f"{SMALL},stragglers=1@2", TWO_BY_TWO, over="layout", workers=1)
    assert len(found.designs) == 2
    assert f"may be up to {found.to_dict()['gap']:.0%} faster" in found.warnings[0]


@pytest.mark.parametrize(("nodes_per_leaf", "are_twins"), [(2, True), (1, False)])
def test_only_a_spine_that_no_route_takes_is_left_at_its_cheapest(nodes_per_leaf, are_twins):
    machine = f"dgx-h100:nodes=2,gpus_per_node=2,nodes_per_leaf={nodes_per_leaf}"
    found = el.search(
        f"{SMALL},tensor=1,pipeline=1", machine, over=["layout", "topology.oversubscription=1+4"], workers=1
    )
    assert (found.left_out["twin"] > 0) == are_twins
    assert f"oversubscription={4 if are_twins else 1}" in found.best["label"]


def test_workers_and_a_store_change_nothing(tmp_path):
    first, second = small(workers=2, store=tmp_path), small(store=tmp_path)
    assert first.to_dict() == second.to_dict()
    assert (first.reused, second.reused) == (0, len(second.designs))


def printed(words, capsys):
    with pytest.raises(SystemExit) as ending:
        main(words)
    assert ending.value.code == 0
    return json.loads(capsys.readouterr().out)


def test_the_command_runs_the_best_again_and_set_keys_stay(capsys):
    search = ["search", f"{SMALL},tensor=2", "-t", f"{TWO_BY_TWO},bandwidth_scale=2", "--workers", "1", "--json"]
    best = printed([*search, "--over", "layout", "--over", "topology.bandwidth_scale=1+3"], capsys)["best"]
    assert "tensor=2" in best["workload"]
    assert "workload.tensor" not in best["settings"]
    assert printed([*shlex.split(best["command"])[1:], "--json"], capsys)["makespan_s"] == best["makespan_s"]


def test_a_smaller_batch_does_not_pass_for_a_faster_design():
    found = el.search(SMALL, TWO_BY_TWO, over="workload.batch=4+16", workers=1)
    assert found.best["settings"] == {"workload.batch": 16}  # which shares one reduction among more tokens


def test_ctrl_c_leaves_the_best_so_far():
    calls = []

    def work(size):
        calls.append(size)
        if len(calls) == 3 + 3:  # each design is made once to be sized up, and once to be run
            raise KeyboardInterrupt
        return Profile({0: [Write(1, 4000 - size)]})

    found = el.search(work, "pair", over={"size": [1000, 2000, 3000]}, workers=1)
    assert (found.interrupted, found.best["settings"], found.left_out["interrupted"]) == (True, {"size": 2000}, 1)
    assert found.explain().startswith("Stopped early")


def test_parts_are_counted_on_the_graph():
    # 16 NICs go to 4 leaves, each of which has 4 / 2 links to the spine.
    machine = el.load_topology("dgx-h100:nodes=4,nics=4,oversubscription=2")
    network = {part.part: count for part, count in bill_of_materials(machine).items() if part.kind == "network"}
    assert network == {"nic": 16, "link": 16 + 8, "switch_port": 16 + 2 * 8}


PRICES = """\
format: eidola-prices/1
currency: USD
prices:
- {part: gpu, name: h100, price: 20000}
- {part: nic, rate: 400Gb/s, price: 1000}
- {part: switch port, rate: 200Gb/s, price: 300}
- {part: link, price: 100 USD}
- {part: link, kind: peer, price: 0}
- {part: switch_port, kind: peer, price: 0}
"""


def test_a_price_file(tmp_path):
    (tmp_path / "prices.yaml").write_text(PRICES)
    bill = load_prices(tmp_path / "prices.yaml").bill(el.load_topology("dgx-h100:nodes=2"))
    assert total(bill) == 16 * 20000 + 16 * 1000 + (16 + 2 * 16) * 600 + 32 * 100
    found = el.search(
        "all_reduce", "dgx-h100:nodes=2", over="topology.nics=4+8", prices=tmp_path / "prices.yaml", workers=1
    )
    assert "scaled in proportion" in found.warnings[-1]


def test_a_part_without_a_price_is_asked_for_and_drops_no_design(tmp_path):
    (tmp_path / "prices.yaml").write_text(PRICES.replace("- {part: nic, rate: 400Gb/s, price: 1000}\n", ""))
    with pytest.raises(el.InputError, match=r"prices.yaml: .*no price.*\n- \{part: nic, kind: network, price: ...}$"):
        el.search("all_reduce", "dgx-h100:nodes=2", over="topology.nics=4+8", prices=tmp_path / "prices.yaml")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("part: nic", "part: nick", "line 5 .*unknown part 'nick'. Did you mean nic"),
        ("400Gb/s", "400", "line 5 .*needs a unit"),
        ("100 USD", "100 EUR", "line 7 .*unit"),
        ("part: link,", "part: nic, rate: 50GB/s,", "line 7 .*has a price already"),
    ],
)
def test_a_bad_price_names_its_line(tmp_path, old, new, cause):
    (tmp_path / "prices.yaml").write_text(PRICES.replace(old, new))
    with pytest.raises(el.InputError, match=f"prices.yaml: {cause}"):
        rates(prices=tmp_path / "prices.yaml")


@pytest.mark.parametrize(
    ("work", "options", "cause"),
    [
        ("transformer_step:model=llama3-70b,batch=8", {"over": "layout"}, r"The nearest, .* needs .* GB too much"),
        ("all_reduce", {"over": "layout"}, "all_reduce has no layouts"),
        (
            "all_reduce",
            {"over": {"workload.bytes": range(1, 201), "topology.latency_scale": range(1, 101)}},
            "20,000 designs",
        ),
        ("all_reduce", {"over": {"workload.bytes": range(10**12)}}, "1,000,000,000,000 values"),
        ("all_reduce", {}, "nothing to search"),
        ("all_reduce", {"over": "topology.nics"}, "with its values"),
        ("all_reduce", {"over": "topology.nixs=1+2"}, "Did you mean nics"),
        ("all_reduce", {"over": "topology.nics=1+2", "minimize": "cots"}, "Did you mean cost"),
        ("all_reduce", {"over": "topology.nics=1+2", "within": "5"}, "needs a unit"),
    ],
)
def test_bad_input(work, options, cause):
    with pytest.raises(el.InputError, match=cause):
        el.search(work, "dgx-h100:nodes=2,gpus_per_node=2", workers=1, **options)
