import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
EXPECTED = {
    "water_flow": "1,268 readings, one every 1 hour, with 10 gaps",
    "resume": "gives the same forecasts: True",
    "next_drip": "The next is due at 00:",
}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs(example, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.strip()
    assert EXPECTED.get(example.stem, "") in printed


@pytest.mark.parametrize(
    ("page", "name"),
    [
        ("README.md", "alert"),
        ("docs/forecasting.md", "analogues"),
        ("docs/monitor.md", "drips"),
        ("docs/state.md", "monitor"),
    ],
)
def test_the_manuals_snippets_run(page, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    names = {}
    exec("\n".join(snippets), names)
    assert name in names


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda path: path.name
)
def test_the_manuals_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
