"""What a report's file holds. test_report_in_browsers.py uses it as a reader does."""

import base64
import html
import re
import shlex
from pathlib import Path

import pytest

import eidola_lite as el
from eidola_lite.plots.report import digests, timeline
from eidola_lite.profiles import Collective, Compute, Profile


def words_of(page):
    return html.unescape(re.sub(r"<[^>]*>", " ", re.sub(r"<(style|script)\b.*?</\1>", "", page, flags=re.DOTALL)))


def command_of(page):
    return shlex.split(html.unescape(re.search(r'<pre id="command">(.*?)</pre>', page)[1]))[1:]


def test_the_page_and_the_terminal_lead_with_the_settings_and_the_metrics(cli, tmp_path):
    spec = "transformer_step:model=llama3-8b,layers=1,tensor=8"
    printed = cli("run", spec, "-t", "dgx-h100", "--what-if", "--report", tmp_path / "run.html").out
    opening = words_of((tmp_path / "run.html").read_text().partition('<h2 id="timeline"')[0])
    for text in (printed, opening):
        places = [text.index(words) for words in ("llama3-8b", "tokens/s per GPU", "The run took", "twice the compute")]
        assert places == sorted(places)


def test_the_page_loads_nothing_and_repeats_its_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = el.simulate("all_reduce:skew=9us", "switch:gpus=3", "monitor", seed=4)
    result.save_report("run.html")
    page = Path("run.html").read_text()
    assert not re.search(r"""(src|href)=["'](?!data:|#)|url\((?!#)|@import""", page)
    assert "skew" in words_of(page)
    for name, content in re.findall(r'download="(.*?)" href="data:.*?,(.*?)"', page):
        Path(name).write_bytes(base64.b64decode(content))
    assert cli(*command_of(page), "--json").json["makespan_s"] == result.makespan_s


def test_the_gpus_time_stands_beside_the_critical_path(cli, tmp_path):
    printed = cli("run", "handoff", "-t", "pair", "-s", "ideal", "--no-fold", "--report", tmp_path / "run.html").out
    page = (tmp_path / "run.html").read_text()
    for text in (printed, words_of(page)):
        assert re.search(r"computing +7.5 us +28.8%", text)  # the mean of 10 and 5, in 26
    assert "--no-fold" in command_of(page)


@pytest.mark.parametrize("fold", [True, False])
def test_the_tables_count_every_gpu(fold):
    early, late = ([Compute(time, name="gemm"), Collective("all_reduce", "4MB", name="sum")] for time in (1e-5, 4e-5))
    result = el.simulate(Profile({0: early, 1: early, 2: late, 3: early}), "switch:gpus=4", fold=fold)
    names, runs = digests.by_name(result.run), digests.collectives(result.run)
    assert names["name"].tolist() == ["gemm", "sum"]
    assert names["calls"].tolist() == [4, 4]
    assert names["total_s"][0] == pytest.approx(3 * 10e-6 + 40e-6)
    assert names["waiting_s"][1] == pytest.approx(3 * 30e-6)
    assert (runs["name"][0], runs["latest_rank"][0], runs["late_by_s"][0]) == ("sum", "GPU 2", 30e-6)
    gpus = digests.gpus(result.run)
    assert gpus["waited_for_share"].tolist() == [0, 0, 1, 0]
    assert gpus["waiting_share"].tolist() == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3])


def test_a_name_cut_inside_a_character_does_not_stop_the_report(tmp_path):
    el.simulate(Profile({0: [Compute("1us", name="cut_\ud83d")]}), "pair").save_report(tmp_path / "run.html")
    assert "cut_" in words_of((tmp_path / "run.html").read_text())


def test_a_page_of_too_many_bars_keeps_the_critical_gpu_and_says_so(monkeypatch):
    monkeypatch.setattr(timeline, "MOST_BARS", 4)
    work = Profile({gpu: [Compute((90 if gpu == 5 else gpu + 1) * 1e-6)] for gpu in range(16)})
    shown = html.unescape(el.simulate(work, "switch:gpus=16").plot.interactive()._repr_html_())
    assert re.findall(r'class="label" title="GPU (\d+)"', shown) == ["0", "5", "8", "15"]
    assert "4 of 16 rows" in shown


@pytest.mark.parametrize(
    ("command", "answer"),
    [
        ("compare handoff -t pair -s spin -s ideal", "26.6 us"),
        ("sweep all_reduce -t switch:gpus=4 --vary workload.bytes=1kB..1GB --points 3 --workers 1", "latency leads"),
        ("search all_reduce -t dgx-h100:nodes=2 --over topology.nics=2+8 --minimize cost --workers 1", "Pareto front"),
    ],
)
def test_a_study_has_a_page(cli, tmp_path, command, answer):
    assert cli(*command.split(), "--report", tmp_path / "study.html").code == 0
    page = (tmp_path / "study.html").read_text()
    assert answer in words_of(page)
    assert "<svg" in page
