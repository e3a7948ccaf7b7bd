"""A study says who wins, by how much and why; its picture shows what it ranks by; and its page repeats it."""

import html
import re
from dataclasses import dataclass

import pytest

import eidola_lite as el
from eidola_lite.profiles import Compute, Profile
from eidola_lite.profiles.data import ProfileData
from eidola_lite.profiles.roles import checked_roles
from eidola_lite.studies.runs import series
from tests.plots.test_report import command_of, words_of

RING = "switch:gpus=8,bandwidth=100GB/s,latency=1us"
"""An all-reduce takes 28 us + 1.75 x its size / rate."""
SUM = "all_reduce:bytes=8MB"


@dataclass
class Fixed:
    figures: dict

    def __call__(self, outcome):
        return self.figures


def work(time_us, name="work", **metrics):
    warnings = ["It needs too much memory."] if metrics.get("fits") is False else []
    roles = checked_roles({0: [Compute(time_us * 1e-6)]})
    return Profile(ProfileData(roles, name, metrics=Fixed(metrics), warnings=warnings))


def bar_lengths(ax):
    lengths = {}
    for bar in ax.patches:
        lengths[bar.get_y()] = lengths.get(bar.get_y(), 0) + bar.get_width()
    return list(lengths.values())


def page_of(study, tmp_path):
    study.save_report(tmp_path / "study.html")
    return (tmp_path / "study.html").read_text()


def test_a_comparison_names_the_winner_its_margin_and_the_cause(tmp_path):
    runs = el.compare(SUM, [f"{RING},bandwidth_scale={scale}" for scale in (1, 4, 2)])  # 168, 63 and 98 us
    assert runs.best is runs[1]
    assert runs.explain().splitlines() == [
        "bandwidth_scale=4 wins, at 63 us.",
        "The next, bandwidth_scale=2, is 55.6% slower, mostly from bandwidth (70 us against 35 us).",
        "The last, bandwidth_scale=1, is 166.7% slower, mostly from bandwidth (140 us against 35 us).",
    ]
    assert "bandwidth_scale=4 wins" in words_of(page_of(runs, tmp_path).partition('<h2 id="table"')[0])


def test_a_run_that_does_not_fit_cannot_win_and_its_warning_names_it():
    runs = el.compare([work(1, "large", fits=False), work(2, "small", fits=True)], "pair")
    assert runs.best is runs[1]
    assert "large cannot win" in runs.explain()
    assert runs.warnings == ["large: It needs too much memory."]
    assert el.compare(work(1, fits=False), ["pair", "switch"]).best is None


def test_nor_can_it_lead_a_sweep_or_meet_a_target():
    def sized(size, speed=1):
        return work(size / speed, fits=speed * size < 8)

    changes = {"slow": {"speed": 1}, "fast": {"speed": 2}}
    sweep = el.sweep(sized, "pair", vary={"size": [2, 4]}, alternatives=changes, workers=1)
    assert sweep.points.leader.tolist() == ["fast", "slow"]
    assert sweep.warnings == ["fast at size=4: It needs too much memory."]
    assert el.find_limit(sized, "pair", vary={"size": "1..16"}, target="12us", workers=1).value == 7


def test_a_tie_is_a_tie():
    def nearly(size, extra=0):
        return work(size * (1000 + 0.4 * extra))

    assert "a and b tie" in el.compare([work(1000.4, "a"), work(1000, "b")], "pair").explain()
    sweep = el.sweep(nearly, "pair", vary={"size": [1, 2]}, alternatives={"b": {"extra": 1}}, workers=1)
    assert sweep.explain().startswith("Every point is a tie.")


def test_bars_show_the_time_for_the_same_tokens():
    runs = el.compare([work(8, "many", tokens=4), work(3, "few", tokens=1)], "pair")
    assert runs.best is runs[0]
    assert bar_lengths(runs.plot()) == pytest.approx([8e-6, 12e-6])


def test_a_queue_is_ranked_by_what_it_serves():
    def queue(rate):
        return work(rate, f"{rate}", tokens_per_s_per_gpu=rate, tokens_per_s_per_user=1)

    runs = el.compare([queue(10), queue(40)], "pair")
    assert (runs.best, runs.table.speed_up[1], bar_lengths(runs.plot())) == (runs[1], 4, [10, 40])
    assert el.search(queue, "pair", over={"rate": [10, 40]}, workers=1).best["settings"] == {"rate": 40}


def test_a_count_crosses_over_at_a_whole_number_and_ticks_lie_at_the_swept_values():
    sweep = el.sweep(lambda gpus: {"fixed": 57.27, "growing": gpus}, vary={"gpus": [3, 24, 96]}, workers=1)
    assert sweep.crossovers["at"].tolist() == [58]
    assert "fixed leads up to 57, and growing from 58." in sweep.explain()
    assert list(sweep.plot().get_xticks()) == [3, 24, 96]


def test_a_sweep_is_titled_with_its_keys_and_says_by_how_much_and_why():
    sweep = el.sweep(SUM, [RING, f"{RING},bandwidth_scale=2"], vary="topology.latency=1us+2us", workers=1)
    assert repr(sweep).startswith(f"{SUM} on switch:gpus=8,bandwidth=100GB/s: topology.latency from 1 us to 2 us")
    assert re.search(r"wins by most at 1 us, where .* is 71.4% slower, mostly from bandwidth", sweep.explain())


def test_a_limit_has_a_table():
    limit = el.find_limit(SUM, RING, vary="topology.bandwidth=50GB/s+100GB/s", target="168us", workers=1)
    assert re.search(
        r"50 GB/s +308 us +bandwidth +no\n(.*\n)* *100 GB/s +168 us +bandwidth +yes +the limit", repr(limit)
    )


def test_a_search_names_its_points_and_keeps_the_whole_front(tmp_path):
    rates = {"topology.bandwidth": [f"{10 * step}GB/s" for step in range(1, 15)]}
    found = el.search(SUM, RING, over=[rates, "sync=spin+ideal"], workers=1)
    assert all(f" {rate[:-4]} GB/s " in repr(found) for rate in rates["topology.bandwidth"])
    assert re.search(r"These are \d+ of the 28 simulated designs", repr(found))
    assert page_of(found, tmp_path).partition('<h2 id="bill"')[0].count("<tr>") == 1 + 28
    few = el.search(SUM, RING, over="topology.bandwidth=50GB/s+100GB/s", workers=1)
    assert {"bandwidth=50 GB/s", "bandwidth=100 GB/s"} <= {text.get_text() for text in few.plot().texts}
    assert "100 GB/s" in few.bill._repr_html_()


def test_a_search_draws_the_metric_that_it_minimizes():
    def sized(size):
        return work(10 / size, peak_memory_bytes=size * 1e9)

    ax = el.search(sized, "pair", over={"size": [1, 2]}, minimize="peak_memory_bytes", workers=1).plot()
    assert (bar_lengths(ax), ax.get_xlabel()) == ([1e9, 2e9], "peak memory")


def test_a_search_names_its_tie_and_says_that_the_best_is_close_to_the_limit():
    over = "topology.bandwidth=98GB/s+100GB/s+200GB/s"  # 170.9, 168 and 98 us
    words = el.search(SUM, RING, over=over, minimize="cost", within="170us", workers=1).explain()
    assert "it ties with rank 3 (bandwidth=98 GB/s)" in words
    assert "168 us is only 1.2% under 170 us" in words
    assert "close to" not in el.search(SUM, RING, over=over, minimize="cost", within="300us", workers=1).explain()


def test_a_distribution_keeps_its_warnings():
    seeds = el.distribution(work(1, fits=False).with_noise(skew="9us"), "pair", seeds=3)
    assert seeds.warnings == ["It needs too much memory."]
    assert all("too much memory" in text for text in (repr(seeds), seeds._repr_html_()))


def test_a_long_distribution_takes_every_core_and_gives_the_same_runs(monkeypatch):
    here = el.distribution("all_reduce:skew=9us", "switch:gpus=3", seeds=4, workers=1)
    widths, make = [], series.Workers
    monkeypatch.setattr(series, "_WORTH_WORKERS_S", 0)
    monkeypatch.setattr(series, "Workers", lambda run, count, scheduler: widths.append(count) or make(run, 1))
    assert el.distribution("all_reduce:skew=9us", "switch:gpus=3", seeds=4).runs.equals(here.runs)
    el.distribution(work(1), "pair", seeds=2)
    assert widths == [None, 1]


NOISY = "all_reduce:bytes=1MB,skew=5us"
FEW = "switch:gpus=3"
STUDIES = {
    "compare": lambda: el.compare(
        [NOISY, el.workloads.all_gather("1MB")], FEW, el.sync.Spin("1us"), seed=3, expand=True
    ),
    "seeds": lambda: el.distribution(NOISY, FEW, "monitor", range(4, 7)),
    "numbers": lambda: el.sweep(
        NOISY,
        FEW,
        vary={"topology.latency": [1e-6, 4e-6]},
        within=(1e-6, 2e-6),
        predict=["wider", "as given"],
        alternatives={"wider": {"topology.bandwidth_scale": 2}},
        conditions=["topology.gpus=2"],
        repeats=1,
        workers=1,
    ),
    "limit": lambda: el.find_limit(SUM, RING, vary="topology.gpus=2..8", target=1.5e-4, fold=False, workers=1),
    "search": lambda: el.search(
        SUM, [FEW, "ring"], over={"topology.bandwidth": [5e10, 1e11]}, within=1e-3, alongside="barrier", workers=1
    ),
}


@pytest.mark.parametrize("name", STUDIES)
def test_the_command_on_the_page_repeats_the_study(cli, tmp_path, name):
    study = STUDIES[name]()
    words = command_of(page_of(study, tmp_path))
    again = cli(*words, *(["--workers", 1] if words[0] != "run" else []), "--json").json
    again, first = again.get("distribution", again), study.to_dict()
    rows = next(key for key in ("runs", "points", "designs") if key in first)
    assert [row["makespan_s"] for row in again[rows]] == [row["makespan_s"] for row in first[rows]]
    assert (again.get("verdict"), again.get("value")) == (first.get("verdict"), first.get("value"))


def test_a_study_of_objects_gives_its_call_instead(tmp_path):
    page = html.unescape(page_of(el.sweep(work, "pair", vary={"time_us": [1, 2]}, workers=1), tmp_path))
    assert "el.sweep(workload=work, topology='pair', sync='spin', vary={'time_us': [1, 2]})" in page
    assert 'id="command"' not in page
