"""Every notebook runs as a student finds it, and its exercises tell right answers from wrong ones.

An exercise is a cell `answer = ...`, a cell that calls `check`, and a text cell with the model answer.
"""

import ast
import re
import runpy
from pathlib import Path

import matplotlib
import pandas
import pytest
from matplotlib import pyplot

from eidola_lite.display.colours import PALETTE

nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
check = runpy.run_path(str(FOLDER / "exercises.py"))["check"]

# A number is made a third too large. Other answers say what a wrong one is, in their cell's `wrong_answer`.
SPOIL = "answer = 'neither' if isinstance(answer, str) else answer * 1.35 + (answer == 0)"


def from_first_use_of_answer(source):
    """A check's code without the simulations before it, which the notebook has run already."""
    statements = [ast.unparse(each) for each in ast.parse(source).body]
    first = next(number for number, each in enumerate(statements) if re.search(r"\banswer\b", each))
    return "\n".join(statements[first:])


def with_answers_tried(notebook):
    """After each exercise come its model answer and a wrong one, each checked. Gives each check's due verdict."""
    cells, verdicts, written = [], [], notebook.cells
    for number, cell in enumerate(written):
        cells.append(cell)
        if number >= 2 and written[number - 2].source == "answer = ...":
            [model] = re.findall(r"```python\n(.*?)```", cell.source, re.DOTALL)
            verdicts.append((written[number - 1], "Not answered yet"))
            checking = from_first_use_of_answer(written[number - 1].source)
            for answer, verdict in ((model, "Right."), (cell.metadata.get("wrong_answer", SPOIL), "Not yet.")):
                cells.append(nbformat.v4.new_code_cell(f"{answer}\n{checking}"))
                verdicts.append((cells[-1], verdict))
    notebook.cells = cells
    return verdicts


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_checks_its_answers(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "notebooks are stored without outputs"
    verdicts = with_answers_tried(notebook)
    assert len(verdicts) >= 2 * 3, "a notebook ends with at least two exercises"

    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": FOLDER}}).execute()

    for cell, verdict in verdicts:
        printed = "".join(output.text for output in cell.outputs if output.get("name") == "stdout")
        assert printed.startswith(verdict), cell.source
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output.text for output in outputs if output.get("name") == "stderr" and "Warning" in output.text]


def played(number, monkeypatch, changes):
    """Run a notebook's code in this process, with some of its text changed as a student would. Give its names."""
    [path] = FOLDER.glob(f"{number}_*.ipynb")
    code = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")
    for old, new in changes.items():
        assert code.count(old) == 1
        code = code.replace(old, new)
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: None)
    names = {}
    exec(code, names)
    return names


def test_the_notebook_on_polling_runs_without_a_device_model(monkeypatch, capsys):
    names = played(2, monkeypatch, {'machine = el.load_topology("dgx-h100")': 'machine = el.load_topology("pair")'})
    pyplot.close("all")
    names["turn"](work="ping_pong", policy="backoff", skew_us=1, wake_ns=50)  # a widget would swallow its errors
    [figure] = map(pyplot.figure, pyplot.get_fignums())
    assert figure.axes[0].get_title("left") == "ping_pong on pair with backoff"

    # Reads 1 us apart are prompt, and two fifths of spin's. Those 3 us apart are few, and up to 3.4 us late.
    for policy, fault, other in [("spin:interval=1us", "often", "late"), ("spin:interval=3us", "late", "often")]:
        capsys.readouterr()
        check(policy, names["is_prompt_and_frugal"], "")
        printed = capsys.readouterr().out
        assert f"too {fault}" in printed and f"too {other}" not in printed


def test_the_notebook_on_traces_runs_on_a_real_one(data, monkeypatch):
    trace = str(data / "traces/kineto/dlrm_8xv100")
    names = played(7, monkeypatch, {"TRACE = None": f"TRACE = {trace!r}", '= "dgx-a100" ': '= "dgx1-v100" '})
    assert names["replay"].makespan_s == pytest.approx(names["replay"].recorded_s, rel=0.05)
    assert names["host"] > 0.5 > names["both"]  # its GPUs mostly wait for launches


@pytest.mark.parametrize(
    ("answer", "expected", "unit"),
    [
        *(
            (text, 16, "us")
            for text in ["16us", "16 µs", "about 16 microseconds.", "~16", "0.016 ms", "20 * 4/5 = 16 us"]
        ),
        *((text, 3, None) for text in ["GPU 3", "gpu3", "#3", "Three", "It is GPU 3."]),
        *((text, 5120, None) for text in ["5120 reads", "5,120 more reads", "5 120", "5.12k"]),
        *((each, 62.5, "%") for each in ["62.5%", "62,5 %", "62.5 per cent", "5/8", 62.5, 0.625]),
        *((text, 320, "GB/s") for text in ["320GB/s", "320 GB per second", "2.56 Tb/s", 320e9]),
        *((text, 1.2, None) for text in ["1.2x", "1.2 times", "120%"]),
        ("50%", 0.5, None),
        (26e-6, 26, "us"),
        (pandas.Series([3], index=[7]), 3, None),
    ],
    ids=str,
)
def test_check_takes_a_right_number_as_people_write_it(answer, expected, unit, capsys):
    check(answer, expected, "The hint.", unit=unit)
    check(answer, 1.1 * expected, "The hint.", unit=unit)
    assert capsys.readouterr().out == "Right.\nNot yet. The hint.\n"


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (" Halving doubling", "Right."),
        ("the halving-and-doubling algorithm", "Right."),
        ("HalvingDoubling", "Right."),
        ("ring", "Not yet. The hint."),
        ("halving", "Not yet. The hint."),
        ("ring or halving_doubling", "Not yet: that names halving_doubling, ring."),
        (3, "Not yet: give a name"),
    ],
)
def test_check_finds_the_one_name_in_an_answer(answer, verdict, capsys):
    check(answer, "halving_doubling", "The hint.", among=["ring", "halving_doubling"])
    assert capsys.readouterr().out.startswith(verdict)


@pytest.mark.parametrize(
    ("answer", "expected", "unit", "verdict"),
    [
        (26.0001, 26, "us", "Right."),
        (26.4, 26, "us", "Not yet. The hint."),
        ("26ms", 26, "us", "Not yet. The hint."),
        ("26MB", 26, "us", "Not yet: that is a size, and the exercise asks for a time."),
        ("26 days", 26, "us", "Not yet: days is no unit of time that we know."),
        ("22 us", 22, None, "Not yet: that is a time, and the exercise asks for a plain number."),
        ("GPU 1 or 3", 3, None, "Not yet: give one number, and this has 2."),
        ("320GB/s", lambda rate: 319 < rate < 321, "GB/s", "Right."),
        (400, lambda rate: rate < 321 or "Less would do.", "GB/s", "Not yet. Less would do."),
        (0, lambda rate: 400 / rate < 2, "GB/s", "Not yet: 0 cannot be the answer"),
        ([26], 26, "us", "Not yet: give a number, in us, not a list. The hint."),
        (None, lambda number: number > 1, None, "Not yet: None cannot be"),
        (..., 26, None, "Not answered yet"),
    ],
)
def test_check_gives_its_verdict(answer, expected, unit, verdict, capsys):
    check(answer, expected, "The hint.", unit=unit)
    assert capsys.readouterr().out.startswith(verdict)


def test_the_notebooks_draw_their_own_series_in_the_colours_of_ours():
    settings = matplotlib.rc_params_from_file(FOLDER / "matplotlibrc")
    assert tuple(settings["axes.prop_cycle"].by_key()["color"]) == PALETTE


def test_one_command_copies_the_course_and_keeps_a_students_work(cli, tmp_path):
    (tmp_path / NOTEBOOKS[0].name).write_text("mine")
    outcome = cli("notebooks", tmp_path)
    names = [*(each.name for each in NOTEBOOKS), "docs", "exercises.py", "matplotlibrc", "topologies", "traces"]
    assert sorted(each.name for each in tmp_path.iterdir()) == names
    assert (tmp_path / "traces/synthetic_ddp/rank3.json").exists()
    assert (tmp_path / NOTEBOOKS[0].name).read_text() == "mine"
    assert NOTEBOOKS[0].name in outcome.out

    pages = [*tmp_path.glob("*.ipynb"), tmp_path / "docs/course.md"]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\(([^)#]+)", page.read_text())]
    assert len(links) > 20 and [link for link in links if not link.exists()] == []
