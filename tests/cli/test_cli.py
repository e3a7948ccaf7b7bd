import os
import select
import signal
import subprocess
import sys
import time

import pytest

from tests.conftest import ROOT


def test_the_demo_differs_much_in_reads_and_little_in_time(cli):
    makefile = (ROOT / "Makefile").read_text().replace("\\\n", "")
    demo = next(line for line in makefile.splitlines() if "eidola-lite compare" in line)
    spin, *_, monitor = cli(*demo.split()[1:], "--json").json["runs"]
    assert (spin["sync"], monitor["sync"], spin["topology"]) == ("spin", "monitor", "dgx-h100")
    assert abs(monitor["makespan_s"] - spin["makespan_s"]) < 142e-9  # a read from L2
    assert monitor["poll_reads"] == 2 * 8 * 65536 // 16 // 32 < spin["poll_reads"] / 3  # a thread takes 16 bytes


def test_run_prints_tables_or_json(cli):
    assert "26.6 us" in cli("run", "handoff", "--topology", "pair").out
    run = cli("run", "handoff", "--topology", "pair", "--json").json
    assert run.keys() >= {"breakdown_s", "gpus", "warnings"}
    assert [run[key] for key in ("makespan_s", "roofline_s", "poll_reads", "bytes_sent")] == [26.6e-6, 10e-6, 54, 1e6]
    assert run["links"][0]["utilization"] == pytest.approx(10 / 26.6)


def test_run_writes_what_it_is_asked_for(cli, tmp_path):
    files = {
        "--report": "a.html",
        "--plot": "a.png",
        "--save": "a.eidola",
        "--chrome-trace": "a.json",
        "--csv": "tables",
    }
    options = [word for flag, name in files.items() for word in (flag, tmp_path / name)]
    outcome = cli("run", "handoff:jitter=0.1", "-t", "pair", "--what-if", "--seeds", 3, *options)
    assert outcome.code == 0, outcome.err
    assert {each.name for each in tmp_path.iterdir()} == set(files.values())


def test_sweep(cli):
    machine = "switch:gpus=8,bandwidth=100GB/s,latency=1us"
    options = ["--vary", "workload.bytes=1KiB..1GiB", "--predict", "bandwidth", "--within", "1MiB..64MiB"]
    sweep = cli("sweep", "all_reduce", "--topology", machine, *options, "--workers", 1, "--json").json
    assert (len(sweep["points"]), sweep["verdict"], sweep["crossovers"][0]["at"]) == (
        21,
        "confirmed",
        pytest.approx(1.6e6, rel=1e-3),
    )


def test_catalog_lists_filters_and_compares(cli):
    amd = cli("catalog", "--vendor", "amd", "--min-memory", "190GB").out
    assert "MI300X" in amd
    assert "H100" not in amd
    assert "MI210" not in amd
    assert all(figure in cli("catalog", "V100", "H100").out for figure in ("138.9", "295.2"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run all_reduce -t switch:bandwidth=450", "needs a unit"),
        ("run all_reduce -t switch:bandwidth=-1GB/s", "bandwidth"),
        ("run all_reduce -t switch:bandwidth=0GB/s", "bandwidth"),
        ("run all_reduce -t switch:bandwidth=nanGB/s", "bandwidth"),
        ("run all_reduce -t dgx-h10", "Did you mean dgx-h100"),
        ("run all_reduce -t switch:gpu=4", "Did you mean gpus"),
        ("run fused_gemv -t pair", "no GPU"),
        ("run missing.yaml -t pair", "no such file"),
        ("catalog H1000", "H100"),
    ],
)
def test_bad_input_is_one_message_and_exit_2(cli, arguments, cause):
    outcome = cli(*arguments.split(), "--json")
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert cause in outcome.err


def test_a_deadlock_is_exit_3(cli, tmp_path):
    (tmp_path / "stuck.yaml").write_text("format: eidola-profile/1\ngpus: {0: [{op: wait, flag: never}]}")
    outcome = cli("run", tmp_path / "stuck.yaml", "-t", "pair")
    assert (outcome.code, "never" in outcome.err) == (3, True)


def test_importing_and_help_load_no_heavy_library():
    script = "import sys, eidola_lite.cli.app; a = 'numpy' in sys.modules; from eidola_lite import simulate; "
    script += "print(a, {'pandas', 'scipy', 'matplotlib', 'google.protobuf'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False set()\n"


def test_a_long_run_shows_progress_and_ctrl_c_stops_it():
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    # A job in the background inherits an ignored Ctrl-C. The child undoes that itself, since a `preexec_fn` would run
    # between fork and exec, where a lock that another thread of ours held is never released.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    script += "from eidola_lite.runtime import progress; progress.QUIET_S = 0; from eidola_lite.cli import main; main()"
    command = [sys.executable, "-c", script, "run", "all_to_all:spread=0.5", "-t", "switch:gpus=100", "--tolerance=0"]
    process, shown = subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}), bytearray()
    deadline = time.monotonic() + 60

    def watch_until(is_done):
        """Keep reading, or the child would block on a full terminal."""
        while not is_done():
            assert time.monotonic() < deadline, shown
            if select.select([ours], [], [], 0.05)[0]:
                shown.extend(os.read(ours, 5000))

    try:
        watch_until(lambda: b"%" in shown or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        watch_until(lambda: process.poll() is not None and not select.select([ours], [], [], 0.05)[0])
        assert (process.returncode, b"%" in shown, b"Traceback" in shown) == (130, True, False), shown
        assert shown.rfind(b"\x1b[?25h") > shown.rfind(b"\x1b[?25l")  # the cursor is back
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
