import re

import fit_presets
import numpy as np
import pandas as pd
import pytest
import validate_presets

import eidola_lite as el
from eidola_lite.importers.logs import read_log
from eidola_lite.studies.calibration.placement import placed
from eidola_lite.studies.calibration.runs import BenchRun
from tests.conftest import DATA, ROOT, needs_data

LOG, MACHINE = ROOT / "traces/synthetic_all_reduce.log", "dgx-a100:gpus_per_node=4"


def test_bench_prints_a_table_that_reads_as_a_log(cli, tmp_path):
    printed = cli("bench", "all_reduce", "-t", "switch:gpus=8,bandwidth=100GB/s,latency=1us", "--sizes", "8MB..32MB")
    [row] = [line.split() for line in printed.out.splitlines() if line.split()[:1] == ["8000000"]]
    assert list(map(float, row[5:8])) == [168, 47.62, 83.33]
    (tmp_path / "log").write_text(printed.out)
    assert el.bench("all_reduce", "switch:gpus=8,bandwidth=100GB/s,latency=1us", log=tmp_path / "log").error < 1e-3


def test_a_fit_finds_an_invented_machine_despite_a_spike(cli, tmp_path):
    lines = LOG.read_text().splitlines()
    spike = next(number for number, line in enumerate(lines) if line.split()[0] == str(2**27))
    cells = lines[spike].split()
    lines[spike] = " ".join(
        [*cells[:5], *(f"{float(cells[5 + n]) * by:.2f}" for n, by in enumerate((5, 0.2, 0.2))), "0"]
    )
    (tmp_path / "log").write_text("\n".join(lines))
    fit = cli("calibrate", tmp_path / "log", "-t", MACHINE, "--out", tmp_path / "fitted.yaml", "--json").json
    assert "Send.efficiency.peer" in fit["undetermined"]
    # The log's formula, at a size beyond its last: 38 us, and 150 GB/s of bus bandwidth.
    beyond = el.simulate("all_reduce:bytes=4GiB", tmp_path / "fitted.yaml").makespan_s
    assert beyond == pytest.approx(38e-6 + 1.5 * 2**32 / 150e9, rel=0.04)
    assert el.bench("all_reduce", tmp_path / "fitted.yaml", log=LOG).error < 0.05
    [spiked] = [row for row in fit["rows"] if row["bytes"] == 2**27]
    assert (spiked["error"], spiked["held_out_error"]) == pytest.approx((1 / 5 - 1, 1 / 5 - 1), abs=0.02)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "".join(f"[1,0]<stdout>:{line}\n" for line in text.splitlines()),
        lambda text: text.replace("\n    ", "\nhost:1:1 [0] NCCL INFO 4 channels\n0:     "),
        lambda text: "\n".join(" ".join(line.split()) for line in text.splitlines() if "Rank" not in line).replace(
            "#", ""
        ),
    ],
)
def test_a_log_as_people_paste_it(tmp_path, change):
    (tmp_path / "log").write_text(change(LOG.read_text()))
    [pasted], [clean] = (placed(read_log(each)[0], el.load_topology(MACHINE))[0] for each in (tmp_path / "log", LOG))
    assert (pasted.kind, pasted.gpus, list(pasted.times_s)) == ("all_reduce", (0, 1, 2, 3), list(clean.times_s))


@pytest.mark.parametrize(
    ("content", "machine", "cause"),
    [("# nThread 1 nGpus 1\n", MACHINE, "no row"), (LOG.read_text(), "pair", "4 ranks")],
)
def test_a_bad_log_leaves_no_file(cli, tmp_path, content, machine, cause):
    (tmp_path / "log").write_text(content)
    outcome = cli("calibrate", tmp_path / "log", "-t", machine, "--out", tmp_path / "fitted.yaml")
    assert (outcome.code, cause in outcome.err, (tmp_path / "fitted.yaml").exists()) == (2, True, False), outcome.err


@needs_data
@pytest.mark.parametrize("path", sorted(DATA.glob("collectives/logs/*")), ids=lambda path: path.stem)
def test_a_real_log_gives_the_rows_of_the_table_of_points(path):
    points = pd.read_csv(DATA / "collectives/points.csv").query("source == @path.stem and bytes > 0")
    ours = {(size, round(time * 1e6, 2)) for run in read_log(path)[0] for size, time in zip(run.sizes, run.times_s)}
    assert len(ours) >= 3
    assert ours >= set(zip(points.bytes, points.time_us.round(2)))


@needs_data
def test_the_presets_against_every_measurement():
    """Every row is worked out in closed form, and a few of each run are simulated to show that this stands for it."""
    points, tables = fit_presets.read_points(DATA / "collectives"), []
    for preset in fit_presets.MEASURED:
        runs = fit_presets.runs_of(points, preset)
        machine = fit_presets.machine_for(preset, runs)
        tables.append(validate_presets.errors(runs, machine, BenchRun.estimated_s, preset=preset))
        few = [run.where(np.arange(len(run.sizes))[::-1] % 10 == number % 5) for number, run in enumerate(runs)]
        gaps = [run.estimated_s(machine) / run.simulated_s(machine) - 1 for run in few if len(run.sizes)]
        assert np.abs(np.concatenate(gaps)).mean() < 0.02, preset
    table = pd.concat(tables, ignore_index=True)
    limits = {
        "L40S": 0.25,
        "V100": 0.15,
        "4090": 0.1,
        "B200, four collectives above": 0.06,
        "above": 0.05,
        "from 256": 0.1,
        "four": 0.08,
        "MI300X": 0.08,
    }
    for name, rows in validate_presets.cases(table):
        assert table[rows].error.mean() <= next((most for words, most in limits.items() if words in name), 0.07), name
    assert table[table.source.isin(points.source[points.nodes > 1])].error.median() <= 0.2


def test_a_table_of_kernels_fits_the_device_and_is_not_mixed_with_logs(cli, tmp_path):
    (tmp_path / "times.csv").write_text("workload,time_us\nping_pong,3.1\n")
    printed = cli("calibrate", tmp_path / "times.csv", "-t", "dgx-h100", "-o", tmp_path / "fitted.yaml").out
    assert "device model" in printed
    assert el.simulate("ping_pong", tmp_path / "fitted.yaml").metrics["round_trip_s"] == pytest.approx(3.1e-6, rel=0.1)
    mixed = cli("calibrate", tmp_path / "times.csv", LOG, "-t", MACHINE)
    assert (mixed.code, "Fit the logs first" in mixed.err) == (2, True)


def test_small_sizes_set_a_latency_and_leave_the_bandwidth_open(tmp_path):
    rows = [
        f"{size} {size // 4} float sum -1 " + f"5.00 {size / 5e3:.2f} {size / 5e3:.2f} 0 " * 2 for size in (1024, 2048)
    ]
    (tmp_path / "log").write_text("\n".join(["# Collective test starting: all_reduce_perf", *rows]))
    fit = el.calibrate(tmp_path / "log", "dgx-a100:gpus_per_node=2")
    assert fit.table.time_s.tolist() == pytest.approx([5e-6, 5e-6], rel=0.05)
    assert (fit.held_out_error, "Simple.efficiency.peer" in fit.undetermined) == (None, True)
    assert "all_reduce on 2 GPUs, in log: 2 rows, off by" in str(fit)


def test_a_log_that_no_fit_can_reach_is_doubted(tmp_path):
    (tmp_path / "log").write_text(str(el.bench("all_gather", "dgx-a100:bandwidth_scale=3", sizes="4GiB..8GiB")))
    assert "ran faster than the fit can make them" in el.calibrate(tmp_path / "log", "dgx-a100").warnings[0]


@pytest.mark.parametrize("y", ["time", "busbw"])
def test_the_picture_has_the_simulation_the_log_and_the_likeliest_cause(y):
    found = el.bench(None, MACHINE, log=LOG, sizes="256MiB..1GiB")
    table, (simulated, measured, cause) = found.table, (line.get_ydata() for line in found.plot(y=y).lines)
    for drawn, times_s in (simulated, table.time_s), (measured, table.measured_s):
        assert list(drawn) == pytest.approx(list(times_s if y == "time" else 1.5 * table.bytes / times_s / 1e9))
    assert list(cause) == pytest.approx(list(measured), rel=0.05)


def test_a_notebook_shows_a_benchmark_as_a_table_with_every_size():
    # A ring of two sends each byte once, so 8 GiB take 85.9 ms at 100 GB/s.
    shown = el.bench("all_reduce", "switch:gpus=2,bandwidth=100GB/s,latency=0")._repr_html_()
    rows = [re.findall(r">([^<]+)</td>", row) for row in shown.split("<tr>")[2:]]
    assert len(rows) == 31 and rows[-1] == ["8 GiB", "85.9 ms", "100.00 GB/s", "100.00 GB/s", "ring"]
    judged = el.bench(None, MACHINE, log=LOG, sizes="256MiB..1GiB")._repr_html_()
    assert ">measured</th>" in judged and "Slower than a healthy machine" in judged


def test_a_log_names_its_own_collective(cli):
    assert (
        cli("bench", "--log", LOG, "-t", MACHINE, "--sizes", "1KiB..4KiB", "--json").json["collective"] == "all_reduce"
    )
    assert "name a collective" in cli("bench", "-t", MACHINE).err
