import re
import runpy
import shlex
from itertools import chain
from pathlib import Path

import pytest
from typer.main import get_command

from edmstream.cli import app

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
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


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_manuals_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_every_command_in_the_manual_takes_the_flags_shown():
    blocks = (re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL) for page in PAGES)
    lines = re.findall(r"(?:^|\| |/bin/)edmstream ([^&\n]+)", "".join(chain(*blocks)), re.MULTILINE)
    assert len(lines) > 15
    for line in lines:
        command, words = get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("edmstream", words)
