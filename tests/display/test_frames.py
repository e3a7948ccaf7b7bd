import pickle
import re

import pandas as pd
import pytest

import eidola_lite as el
from eidola_lite.display.frames import frame


def cells(table):
    return re.findall(r"<td>(.*?)</td>", table._repr_html_())


def test_a_table_shows_units_and_holds_numbers():
    phases = el.simulate("handoff", "pair", "ideal").phases
    assert isinstance(phases, pd.DataFrame)
    assert phases.end_s.max() == 26e-6
    waits = phases[phases.op == "wait"][["end_s", "workgroup", "name", "waited_for"]]
    assert cells(pickle.loads(pickle.dumps(waits))) == ["21 us", "", "", "0"]


def test_a_long_table_shows_its_ends_and_its_size():
    table = frame({"time_s": [number * 1e-3 for number in range(1, 501)]})
    assert cells(table) == [*(f"{n} ms" for n in range(1, 6)), "...", *(f"{n} ms" for n in range(496, 501))]
    assert "500 rows" in table._repr_html_()


def sized():
    return frame({"name": ["<b>", "<b>", "c"], "time_s": [1e-6, 3e-6, 2e-6], "bytes": [2, 4000, 1]})


@pytest.mark.parametrize(
    "derive",
    [
        lambda table: table.corr(numeric_only=True),
        lambda table: table.describe(),
        lambda table: table.groupby("name").count(),  # 2 and 1, which are also among the bytes
        lambda table: table.groupby("name", as_index=False).var(),
        lambda table: table.rank(),
        lambda table: table[["time_s", "bytes"]] * 1000,
        lambda table: table[["time_s", "bytes"]].pct_change(),
        lambda table: table.assign(time_s=table.time_s * 1e6, bytes=table.time_s),
        lambda table: table.rename(columns={"time_s": "bytes", "bytes": "time_s"}),
        lambda table: table[["name"]].assign(my_s=[1, 2, 3]),
        lambda table: table.T,
    ],
)
def test_derived_numbers_get_no_unit(derive):
    assert not [cell for cell in cells(derive(sized())) if re.search(r"\d (\w?s|\w?B)$", cell)]


def test_a_column_that_is_changed_in_place_loses_its_unit_and_the_others_keep_theirs():
    table = sized()
    table["time_s"] *= 1e6
    assert cells(table)[:3] == ["&lt;b&gt;", "1", "2 B"]


def test_our_own_figures_keep_their_unit_wherever_they_move():
    assert cells(sized().sort_values("time_s").tail(1))[1:] == ["3 us", "4 kB"]
    assert cells(sized().groupby("name")[["time_s"]].max()) == ["3 us", "2 us"]


def test_a_table_prints_as_a_notebook_shows_it():
    assert str(sized()).splitlines()[2].split() == ["1", "<b>", "3", "us", "4", "kB"]


def test_a_function_words_a_column_whose_name_tells_no_unit():
    assert cells(frame({"rate": [5, 7]}, {"rate": "{} GB/s".format}).tail(1)) == ["7 GB/s"]
