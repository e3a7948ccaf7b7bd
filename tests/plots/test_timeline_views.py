from collections import Counter

import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import eidola_lite as el
from eidola_lite.display.colours import PALETTE, TERM_COLOURS, USE_COLOURS, op_colour
from eidola_lite.plots.timeline.rows import rows_to_show
from eidola_lite.plots.timeline.view import TimelineView
from eidola_lite.profiles import Collective, Compute, Profile, Wait, Write

US = 10**6


def view_of(result, window=None, **choice):
    window = window or (0, round(result.makespan_s * 1e12))
    return TimelineView(result.run, rows_to_show(result.run, window[1] - window[0], **choice), window)


def labels(view):
    return [", ".join(filter(None, [lane.row.label, lane.about])) for lane in view.lanes]


@pytest.mark.parametrize("fold", [True, False])
def test_gpus_that_look_alike_share_a_row(fold):
    times = ["100us", "100us", "100.05us", "100us", "60us", "100us"]
    names = ["a", "a", "a", "a", "a", "b"]
    work = Profile({gpu: [Compute(time, name=name)] for gpu, (time, name) in enumerate(zip(times, names))})
    result = el.simulate(work, "switch:gpus=8", fold=fold)
    assert labels(view_of(result)) == ["4 GPUs (0-3)", "GPU 4", "GPU 5"]
    # 50 ns is a twentieth of a view of 1 us.
    assert labels(view_of(result, (99 * US, 100 * US))) == ["3 GPUs (0-1, 3)", "GPU 2", "GPU 4", "GPU 5"]
    assert len(view_of(result, fold=False).lanes) == 6


def test_a_gpu_that_was_not_played_can_be_chosen():
    result = el.simulate("all_reduce:bytes=64MB,algorithm=ring", "switch:gpus=64,bandwidth=100GB/s,latency=0.5us")
    assert labels(view_of(result)) == ["64 GPUs (0-63)"]
    view = view_of(result, gpus=(7, 63))
    assert labels(view) == ["GPU 7", "GPU 63"]
    assert view.bars["lane"].tolist() == [0, 1]
    assert view.bars["end"].tolist() == [126 * 11 * US] * 2  # steps of 1 MB, and two links
    assert [view.sending["bytes"][view.sending["lane"] == lane].sum() for lane in (0, 1)] == [126e6] * 2


def test_each_collectives_writes_lie_in_its_own_stream():
    streams = {name: [Collective("all_reduce", size, algorithm="ring")] for name, size in (("a", "2MB"), ("b", "8MB"))}
    view = view_of(el.simulate(Profile({0: streams, 1: streams}), "pair"), gpus=(0,))
    assert labels(view) == ["GPU 0, a", "GPU 0, b"]
    assert view.writes["lane"].tolist() == [0, 0, 1, 1]
    assert view.writes["bytes"].tolist() == [1e6, 1e6, 4e6, 4e6]
    assert view.writes["to_stream"].tolist() == ["a", "a", "b", "b"]


def test_writes_that_overlap_make_one_stretch_and_the_path_moves_with_the_flag():
    sender = [Write(1, "1MB"), Write(1, "1MB"), Compute("30us"), Write(1, "1MB", flag="go")]
    view = view_of(el.simulate(Profile({0: sender, 1: [Wait("go"), Compute("5us")]}), "pair", "ideal"))
    stretches = zip(*(view.sending[key].tolist() for key in ("start", "end", "writes")))
    assert list(stretches) == [(0, 20 * US, 2), (30 * US, 40 * US, 1)]
    assert view.path["lane"].tolist() == [0, 1]
    assert view.path["end"].tolist() == [41 * US, 46 * US]


def test_many_eidolons_share_a_row():
    work = Profile({0: [Wait("go", count=12)]} | {gpu: [Write(0, flag="go", at=gpu * 1e-6)] for gpu in range(1, 13)})
    view = view_of(el.simulate(work, "switch:gpus=13"))
    assert labels(view) == ["GPU 0", "12 eidolons (1-12)"]
    assert view.writes["lane"].tolist() == [1] * 12


@pytest.mark.parametrize("more", ["", ",stragglers=1@2", ",jitter=0.1,repeat=2", ",model=mixtral-8x7b,expert=2"])
def test_rows_name_their_stage(more, tmp_path):
    spec = f"transformer_step:layers=2,tensor=1,pipeline=2,sequence=256{more}"
    el.simulate(spec, "switch:gpus=4").save(tmp_path / "run.eidola")
    rows = view_of(el.load_result(tmp_path / "run.eidola"), fold=False).rows
    assert [row.title for row in rows] == ["stage 1 of 2"] * 2 + ["stage 2 of 2"] * 2


def test_a_timeline_paints_each_use_for_as_long_as_the_table_says():
    work = {
        0: [Compute("10us"), Write(1, "1MB", flag="go"), Collective("all_reduce", "8MB", [0, 1])],
        1: [Wait("go"), Compute("50us"), Collective("all_reduce", "8MB", [0, 1])],
    }
    result = el.simulate(work, "dgx-h100")
    painted = Counter()
    for patch in result.plot.timeline(Figure().add_subplot(), arrows=False).patches:
        corners = patch.get_path().vertices.reshape(-1, 5, 2)
        widths, heights = (corners[:, 2] - corners[:, 0]).T
        painted[to_hex(patch.get_facecolor())] += widths[heights > 0.5].sum()  # without the strips under the lanes
    painted[USE_COLOURS["communicating"]] += painted[op_colour("receive")]
    for use in ("computing", "communicating", "waiting", "launching"):
        assert painted[USE_COLOURS[use]] == pytest.approx(result.gpu_time[f"{use}_s"].sum(), rel=1e-6)


def test_a_colour_has_one_meaning():
    same = {"computing": "compute", "communicating": "bandwidth", "launching": "launch"}
    series = [(f"series {number}", colour) for number, colour in enumerate(PALETTE)]
    pairs = {(same.get(name, name), colour) for name, colour in [*TERM_COLOURS.items(), *USE_COLOURS.items(), *series]}
    assert len(pairs) == len({name for name, _ in pairs}) == len({colour for _, colour in pairs})


def test_a_large_step_with_jitter_shows_few_rows_and_a_chosen_gpus_own_times():
    spec = "transformer_step:layers=16,tensor=8,pipeline=2,batch=16,jitter=0.01"
    result = el.simulate(spec, "dgx-h100:nodes=8")
    assert len(view_of(result).rows) < 32
    assert "fared much the same" in result.plot.interactive()._repr_html_()
    view = view_of(result, gpus=(17, 18))
    for gpu in (17, 18):
        own = result.phases.query(f"gpu == {gpu} and op == 'compute' and duration_s > 0").end_s
        drawn = view.bars["end"][(view.bars["gpu"] == gpu) & (view.bars["op"] == "compute")]
        assert (drawn / 1e12).tolist() == own.tolist()


def test_a_culprit_has_its_own_row_however_close_its_times_are():
    """GPU 2 is 0.5 us late for each of 200 all-reduces, which is under a thousandth of the run."""
    work = {gpu: [Compute("5.5us" if gpu == 2 else "5us"), Collective("all_reduce", "1kB")] * 200 for gpu in range(4)}
    assert labels(view_of(el.simulate(work, "switch:gpus=4"))) == ["3 GPUs (0-1, 3)", "GPU 2"]
