import base64
import re
import tomllib
from pathlib import Path

import eidola_lite as el
from eidola_lite.display.markup import paragraph

ROOT = Path(__file__).parents[2]


def test_a_pointer_to_the_manual_is_a_link_that_holds_its_page():
    shown = el.compare("handoff", "dgx-h100", ["spin", "monitor"])._repr_html_()
    [content] = re.findall(r'<a [^>]*href="data:text/html;base64,([^"]*)">docs/polling.md</a>', shown)
    title = (ROOT / "docs" / "polling.md").read_text().splitlines()[0].removeprefix("# ")
    assert f"<h1>{title}</h1>" in base64.b64decode(content).decode()


def test_a_users_own_file_is_no_pointer():
    assert "<a " not in paragraph("docs/mine.md, and my/docs/polling.md")


def test_the_wheel_has_the_manual():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert wheel["force-include"]["docs"] == "eidola_lite/_bundled/docs"
