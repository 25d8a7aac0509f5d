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


@pytest.mark.parametrize("page", ["monitor.md", "state.md"])
def test_the_manuals_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    names = {}
    exec("\n".join(snippets), names)
    assert names["monitor"].count > 0
