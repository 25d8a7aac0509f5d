"""The report, its page in a real browser, the two commands, and the manual's pages on them."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from edmstream import Report, ccm
from edmstream.report import plots
from edmstream.report.style import thinned
from edmstream.signals import demo_feed, henon, logistic, with_noise
from tests.test_cli import ENVIRONMENT, edmstream  # noqa: F401

DOCS = Path(__file__).parents[1] / "docs"
TARGET = "</script><img src=x onerror=alert(1)>"
OTHER = "<b>$5 & $6</b> %{x} é"
TIMES = pd.date_range("2024-03-01", periods=300, freq="h")
PAIR = pd.DataFrame({"time": TIMES, "flow": logistic(302)[:-2], "valve": logistic(302)[2:]})


@pytest.fixture(scope="module")
def report():
    values = demo_feed()[0][1000:2600]
    frame = pd.DataFrame({TARGET: values[:-2], OTHER: with_noise(values[2:], 0.3)})
    return Report(frame.set_axis(pd.date_range("2024-01-01", periods=len(frame), freq="h")), TARGET)


def test_findings_say_what_happened(report):
    change, skill, kind, drivers = (finding.headline for finding in report.findings)
    assert re.match(r"The dynamics changed around 2024-02-1[0-3]", change)
    assert "less error than the last value" in skill
    assert kind == "The dynamics are nonlinear"
    assert drivers == f"{OTHER} drives {TARGET}"
    assert [trace.name for trace in report.figures["attractor"].data] == ["regime 0", "regime 1"]


def test_the_page_works_offline_and_keeps_names_as_text(report, tmp_path):
    browser_path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not browser_path and not os.environ.get("REQUIRE_PROGRAMS"):
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    report.save(tmp_path / "report.html")
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
        browser = playwright.chromium.launch(executable_path=browser_path, args=flags)
        page, faults, requests = browser.new_page(offline=True), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("body[data-drawn]", timeout=120_000)

        assert page.locator(".js-plotly-plot").count() == len(report.figures) == 12
        assert page.locator("h1").text_content() == TARGET
        assert {TARGET, OTHER} <= set(page.locator("#network svg text").all_text_contents())
        assert page.locator("main img, main b").count() == 0

        eye = "document.querySelector('#attractor .plot')._fullLayout.scene._scene.getCamera().eye.x"
        before = page.evaluate(eye)
        page.locator("#attractor .plot").hover()
        page.mouse.down()
        page.mouse.move(100, 300, steps=3)
        page.mouse.up()
        page.wait_for_function(f"Math.abs({eye} - {before}) > 0.1")

        page.set_viewport_size({"width": 400, "height": 800})
        page.wait_for_function("document.documentElement.scrollWidth <= 400")
        browser.close()
    assert not faults
    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [
        (tmp_path / "report.html").as_uri()
    ]


def test_thinning_keeps_spikes_and_gaps():
    values = np.random.default_rng(0).normal(size=500_003)
    values[[7, 250_001, 500_002]], values[100_000:101_000] = [40, -30, 20], np.nan
    kept = thinned(values)
    assert len(kept) <= 12_000 and {7, 250_001, 500_002} <= set(kept) and np.isnan(values[kept]).any()
    assert thinned(values[:9000]).tolist() == list(range(9000))


def test_wrong_stamps_and_absurd_readings_do_not_wreck_the_axes():
    series = pd.Series(henon(300), TIMES.where(np.arange(300) != 100, pd.Timestamp("2099")))
    series.iloc[200] = 1e12
    figure = Report(series).figures["timeline"]
    assert figure.layout.xaxis.range[1] == TIMES[-1].timestamp() * 1000
    assert figure.layout.yaxis.range[1] < 3
    assert [trace.text for trace in figure.data if trace.name == "off the scale"] == [("1e+12",)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("data", "words"),
    [
        ([1.0], "has 1 reading,"),
        ([5] * 60, "is constant"),
        ([None] * 30, "30 missing"),
        (np.random.default_rng(0).normal(size=200), "It looks like noise"),
        (pd.DataFrame({"a": henon(80), "b": henon(80), "c": 1, "d": np.nan}), "a moves in step with b"),
    ],
)
def test_poor_data_gets_a_page_that_says_so(data, words):
    assert words in Report(data, "a" if isinstance(data, pd.DataFrame) else None).html()


def test_a_named_time_column_is_not_taken_for_the_title():
    assert Report({"flow": henon(30), "cycle": range(30)}, time="cycle").title == "flow"


def test_the_lag_plot_shows_the_scan():
    link = ccm(PAIR, "valve", "flow", surrogates=0)
    (trace,) = plots.lags(link).data
    assert trace.name == "valve → flow" and trace.x[np.argmax(trace.y)] == 2


def test_the_report_command_reads_a_spreadsheet_export(edmstream):  # noqa: F811
    PAIR[::-1].to_csv("export.csv", sep=";", decimal=",", index=False, encoding="utf-8-sig")
    code, out, err = edmstream("report export.csv")
    assert code == 0 and "valve drives flow" in out and "cross mapping" in err
    assert "<h1>flow in export.csv</h1>" in Path("report.html").read_text("utf-8")


def test_the_ccm_command(edmstream):  # noqa: F811
    gappy = PAIR.drop([50, 51, 200])
    gappy.rename(columns={"valve": "valve\x1b[2J"}).to_csv("pair.csv", index=False)
    code, out, _ = edmstream("ccm pair.csv")
    assert code == 0 and "Links found: 1 of 2" in out and "valve\\x1b[2J drives flow, lag 2" in out
    rows = map(json.loads, edmstream("ccm pair.csv --format jsonl")[1].splitlines())
    assert [row["drives"] for row in rows] == [True, False]
    link = json.loads(edmstream("ccm pair.csv --cause 3 --effect flow --E 2 --format jsonl")[1])
    assert link["rho"] == ccm(gappy, "valve", "flow", 2).rho and len(link["curve"]) == 10


def test_the_streams_of_a_long_table_are_studied_as_columns(edmstream):  # noqa: F811
    PAIR.to_csv("wide.csv", index=False)
    long = PAIR.melt("time", var_name="sensor")
    long.loc[long.sensor == "valve", "time"] += pd.Timedelta("3s")
    long.to_csv("long.csv", index=False)
    assert edmstream("ccm long.csv --format jsonl") == edmstream("ccm wide.csv --format jsonl")
    assert "valve drives flow" in edmstream("report long.csv --target flow")[1]
    long.replace({"flow": 2, "valve": 1}).rename(columns={"sensor": "sensor_id"}).to_csv("ids.csv")
    assert "1 drives 2, lag 2" in edmstream("ccm ids.csv --cause 1 --effect 2")[1]
    long.assign(volts=12).to_csv("both.csv", index=False)
    assert "lag 2" in edmstream("ccm both.csv --cause valve/value --effect flow/value")[1]


def test_the_report_does_not_choose_a_constant_column(edmstream):  # noqa: F811
    PAIR[:60].assign(height=4)[["time", "height", "flow"]].to_csv("station.csv", index=False)
    assert edmstream("report station.csv")[0] == 0
    assert "<h1>flow in station.csv</h1>" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("report feed.csv --out feed.csv", "would be overwritten"),
        ("report feed.csv --out nowhere/page.html", "cannot be written"),
        ("report feed.csv --target level", "no column 'level'"),
        ("report long.csv --target level", "no stream 'level'; it has flow, valve"),
        ("ccm feed.csv", "two different columns"),
        ("ccm feed.csv --cause flow", "together"),
    ],
)
def test_mistakes_get_one_line(edmstream, line, words):  # noqa: F811
    PAIR.melt("time", var_name="sensor").to_csv("long.csv", index=False)
    before = Path("feed.csv").read_bytes()
    code, out, err = edmstream(line)
    assert code and not out and words in err and err.count("\n") == 1
    assert Path("feed.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        (
            "tutorial.md",
            ["No regime shift was found", "valve drives flow, lag 2", "regime_shift The dynamics"],
        ),
        ("analysis.md", ["x drives y, lag 1"]),
        ("report.md", ["Wrote pump.html"]),
        ("pyedm.md", []),
    ],
)
def test_the_manuals_commands_and_snippets_run(page, printed, edmstream, capfd):  # noqa: F811
    PAIR.to_csv("plant.csv", index=False)
    names, shown = {}, ""
    for language, block in re.findall(
        r"```(python|sh)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL
    ):
        if language == "python":
            exec(block, names)
            shown += capfd.readouterr().out
        for line in block.splitlines() if language == "sh" else ():
            if line.startswith("edmstream"):
                code, out, err = edmstream(" ".join(shlex.split(line, comments=True)[1:]))
                assert code == 0, err
                shown += out
            else:
                line = line.replace("edmstream", f"{shlex.quote(sys.executable)} -m edmstream")
                subprocess.run(line, shell=True, check=True, env=ENVIRONMENT)
    assert names and [words for words in printed if words not in shown] == []
