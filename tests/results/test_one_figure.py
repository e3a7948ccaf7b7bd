"""A word has one figure: in the explanation, the metrics, the tables, the terminal and the page."""

import html
import re

import pytest
from pytest import approx

import eidola_lite as el
from eidola_lite.plots.report import digests
from eidola_lite.profiles import Collective, Compute, Idle, Kernel, Launch, Wait, Write
from eidola_lite.units import seconds

STEP = "transformer_step:layers=2,sequence=1024,"


@pytest.mark.parametrize(
    "keys",
    [
        "tensor=4,stragglers=3@1.3",
        "tensor=2,pipeline=2,batch=4,sharding=parameters,jitter=0.05",
        "model=mixtral-8x7b,tensor=1,expert=4,pipeline=2,batch=8,overlap=false",
    ],
)
def test_a_steps_paragraph_and_metrics_agree(keys):
    result = el.simulate(STEP + keys, "dgx-h100")
    said, metrics = result.explain(), result.metrics
    exposed_s = sum(time for name, time in metrics.items() if name.startswith("exposed_"))
    assert seconds(re.search(r": (\S+ \S+) of it exposed", said)[1], "time") == approx(exposed_s, rel=1e-3)
    assert result.gpu_time.communicating_s.mean() == approx(exposed_s)
    bubbles = re.findall(r"bubble.*?([\d.]+%)", said)
    assert bubbles == ([f"{metrics['bubble']:.1%}"] if "pipeline" in keys else [])


def test_a_late_peer_is_no_exposed_communication():
    healthy, slow = (el.simulate(f"{STEP}tensor=8{more}", "dgx-h100") for more in ("", ",stragglers=3@2"))
    assert slow.makespan_s > 1.5 * healthy.makespan_s
    assert slow.metrics["exposed_tensor_s"] == approx(healthy.metrics["exposed_tensor_s"], rel=0.01)


def test_the_main_stream_decides_what_a_moment_counts_for():
    """The all-reduce takes 22 us. Beside it, GPU 0 computes for 2, launches for 3, and waits 4 and 1 for a flag."""
    beside = [Collective("all_reduce", "2MB", [0, 1], "ring")]
    work = {0: {"main": [Compute("2us"), Launch("3us"), Wait("go")], "beside": beside}, 1: {"beside": beside}}
    work[2] = [Compute("9us"), Write(0, 0, "go")]
    result = el.simulate(work, "switch:bandwidth=100GB/s,latency=0.5us", "ideal")
    assert result.gpu_time.iloc[0, 1:].tolist() == approx([2e-6, 13e-6, 4e-6, 3e-6, 0])


def test_a_fused_kernel_waits_as_long_everywhere(cli, tmp_path):
    """GPU 0 sends at 10 us, and its flag lands at 21. GPU 1's workgroups wait from 2 and from 4 us."""
    fused = Kernel([[Compute(time), Wait("go")] for time in ("2us", "4us")], name="fused", launch_cost=0)
    el.Profile({0: [Compute("10us"), Write(1, "1MB", "go")], 1: [fused]}).save(tmp_path / "work.yaml")
    names = digests.by_name(el.simulate(tmp_path / "work.yaml", "pair", "ideal").run)
    row = names["name"].tolist().index("fused")
    assert (names["waiting_s"][row], names["wait_s"][row]) == approx((6e-6, 19e-6))

    printed = cli("run", tmp_path / "work.yaml", "-t", "pair", "-s", "ideal", "--report", tmp_path / "run.html").out
    page = html.unescape(re.sub(r"<[^>]*>", " ", (tmp_path / "run.html").read_text()))
    for text in (printed, page):
        assert re.search(r"computing +communicating +waiting", text)
        assert re.search(r"4 us +11 us +6 us", text)
        assert re.search(r"time in waits +19 us", text)
        assert re.search(r"waiting +3 us", text)  # the mean of 0 and 6


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        ("traffic:bytes=1kB,duration=20us", "the traffic's schedule"),
        ("traffic:bytes=1kB,duration=20us,repeat=2", "the traffic's schedule"),
        ({0: [Compute("1us", at="9us")]}, "a late start"),
        ({0: [Idle("9us"), Compute("1us")]}, "the host"),
    ],
)
def test_only_the_hosts_time_is_blamed_on_the_host(work, cause, tmp_path):
    result = el.simulate(work, "pair")
    assert f"The leading term is {cause}," in result.explain()
    assert ("host" in result._repr_html_() + result.plot.interactive()._repr_html_()) == (cause == "the host")


def test_traffic_that_nearly_sets_the_pace_is_not_the_host(cli):
    printed = cli("run", "all_reduce:bytes=1MiB", "-t", "dgx-h100", "--alongside", "traffic:pattern=incast").out
    assert "the traffic's schedule" in printed
    assert "host" not in printed


def test_the_paragraph_says_when_the_metrics_are_of_only_a_part():
    once, twice = (el.simulate(f"{STEP}repeat={count}", "dgx-h100").explain() for count in (1, 2))
    assert ("one step" in once, "one step" in twice) == (False, True)


def test_a_wait_that_is_stuck_for_good_is_waiting():
    with pytest.raises(el.DeadlockError) as caught:
        el.simulate({0: [Compute("8us")], 1: [Wait("never")]}, "pair")
    assert caught.value.result.gpu_time.waiting_s.tolist() == approx([0, 10e-6])  # shown for a quarter longer


def test_the_page_and_the_terminal_list_the_culprits(cli, tmp_path):
    """GPU 2 computes for 150 us, and the others for 100."""
    work = {gpu: [Compute("150us" if gpu == 2 else "100us"), Collective("all_reduce", "1kB")] for gpu in range(4)}
    el.Profile(work).save(tmp_path / "work.yaml")
    printed = cli("run", tmp_path / "work.yaml", "-t", "switch:gpus=4", "--report", tmp_path / "run.html").out
    for text in (printed, re.sub(r"<[^>]*>", " ", (tmp_path / "run.html").read_text())):
        assert re.search(r"GPU 2 +50 us +3\d.\d% +took 1.50 times", text)
