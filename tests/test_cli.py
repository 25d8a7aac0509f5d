import csv
import io
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from edmstream import Monitor, Simplex, SMap
from edmstream.cli import main
from edmstream.io.writers import json_line
from edmstream.signals import henon, logistic

COMMAND = [sys.executable, "-m", "edmstream"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "TERM": "xterm", "COLUMNS": "200"}
FRAME = pd.DataFrame({"time": pd.date_range("2024-03-01", periods=200, freq="h"), "flow": logistic(200)})


@pytest.fixture
def edmstream(capfd, monkeypatch, tmp_path):
    """Runs a command line in a scratch folder that holds feed.csv."""
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("feed.csv", index=False)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["edmstream", *line.split()])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capfd.readouterr()
        return (
            ending.value.code or 0,
            out,
            "".join(each for each in err.splitlines(True) if "compil" not in each),
        )

    return run


def start(line, **streams):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *line.split()], env=ENVIRONMENT, bufsize=0, **pipes | streams)


def lines_of(monitor, x=None):
    readings = zip(FRAME.flow, x or [None] * 200, FRAME.time, strict=True)
    return b"".join(json_line(monitor.update(*reading)) for reading in readings).decode()


@pytest.mark.parametrize(
    ("flags", "monitor"),
    [
        ("", Monitor),
        ("--model simplex --E 2 --tau 2 --horizon 3", lambda: Monitor(Simplex(E=2, tau=2), 3)),
        ("--theta 4 --level 0.5", lambda: Monitor(SMap(theta=4), level=0.5)),
        ("--every 3h --false-alarm-every 900d", lambda: Monitor(every="3h", false_alarm_every="900d")),
    ],
)
def test_run_writes_what_the_library_answers(edmstream, flags, monitor):
    assert edmstream(f"run feed.csv {flags}") == (0, lines_of(monitor()), "")


def test_other_channels(edmstream):
    FRAME.assign(push=henon(200)).to_csv("two.csv", index=False)
    code, _, err = edmstream("run two.csv")
    assert (code, err.endswith("--target: flow, push\n")) == (1, True)
    assert edmstream("run two.csv --with push")[1] == lines_of(
        Monitor(), [{"push": each} for each in henon(200)]
    )
    code, out, _ = edmstream("run two.csv --with push --model multiview")
    assert (code, json.loads(out.splitlines()[-1])["status"]) == (0, "ok")


def test_the_manuals_commands_run(edmstream):
    FRAME.to_csv("pump.csv", index=False)
    FRAME.assign(valve=henon(200)).to_csv("plant.csv", index=False)
    FRAME.time.to_csv("failures.csv", index=False)
    page = Path(__file__).parents[1].joinpath("docs/cli.md").read_text()
    commands = re.findall(r"^edmstream (run .*?) *(?:#.*)?$", page, re.MULTILINE)
    assert len(commands) > 3
    assert [edmstream(command)[0] for command in commands] == [0] * len(commands)


def test_events(edmstream):
    np.savetxt("events.txt", np.cumsum(1 + logistic(300)))
    last = json.loads(edmstream("run events.txt --events")[1].splitlines()[-1])
    assert last["value"] == pytest.approx(1 + logistic(300)[-1])
    assert last["forecast_times"] == [last["time"] + last["forecast"][0]]
    assert last["skill"] > 0.9


def test_csv_holds_the_same_numbers(edmstream):
    def exact(cell):
        return float(cell or "nan")

    assert edmstream("run feed.csv --horizon 2 --out steps.csv") == (0, "", "")
    written = pd.read_csv("steps.csv", converters={"upper_2": exact, "skill": exact})
    replayed = Monitor(horizon=2).replay(FRAME)
    np.testing.assert_equal(written.upper_2.tolist(), replayed.upper.str[1].tolist())
    np.testing.assert_equal(written.skill.tolist(), replayed.skill.tolist())
    assert written.forecast_time.iloc[-1] == "2024-03-09T08:00:00"
    assert json.loads(written.jacobian.iloc[-1]) == replayed.jacobian.iloc[-1]


def test_csv_cannot_become_a_formula(edmstream):
    names = ["=1+1", "+x", "@SUM(A1)", "-x", 'null, "quoted"\nname']
    pd.DataFrame({"stream": names, "value": -1.5}).to_csv("long.csv", index=False)
    rows = list(csv.DictReader(io.StringIO(edmstream("run long.csv --format csv")[1])))
    assert [row["stream"] for row in rows] == [*(f"'{name}" for name in names[:4]), names[4]]
    assert {row["value"] for row in rows} == {"-1.5"}


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize("overlap", [0, 120])
def test_a_resumed_run_adds_up_to_an_unbroken_one(edmstream, long, overlap):
    frame = FRAME.assign(sensor=["a", "b"] * 80 + ["a", "c"] * 20) if long else FRAME
    for name, part in {"all": frame, "first": frame[:120], "rest": frame[120 - overlap :]}.items():
        part.to_csv(f"{name}.csv", index=False)
    edmstream("run all.csv --horizon 2 --out unbroken.csv")
    edmstream("run first.csv --horizon 2 --out resumed.csv --state saved")
    code, _, err = edmstream("run rest.csv --out resumed.csv --state saved")
    assert (code, "120 rows skipped as already in saved" in err) == (0, bool(overlap))
    assert Path("resumed.csv").read_text() == Path("unbroken.csv").read_text()


def test_an_error_midway_keeps_what_was_learned(edmstream):
    Path("torn.csv").write_text("1\n" * 600 + '"2\n3\n')
    code, out, err = edmstream("run torn.csv --state saved")
    assert (code, out.count("\n"), Monitor.load("saved").count) == (1, 600, 600)
    assert "line 601" in err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run absent.csv --out kept", "absent.csv: No such file"),
        ("run feed.csv --target level --out kept", "no column 'level'; it has time, flow"),
        ("run feed.csv --target time", "does not hold numbers"),
        ("run feed.csv --E 0 --out kept", "E must be"),
        ("run feed.csv --model simplex --theta 1", "theta does not apply"),
        ("run feed.csv --horizon many", "--horizon"),
        ("run feed.csv --every often", "every must be"),
        ("run feed.csv --no-time --false-alarm-every 30d", "needs a time column"),
        ("run feed.csv --encoding klingon", "not the name of an encoding"),
        ("run feed.csv --out feed.csv", "is the input"),
        ("run feed.csv --state kept", "not an edmstream state file"),
        ("run feed.csv --state saved --out saved", "same file"),
        ("run feed.csv --state saved --horizon 5", "different --horizon"),
        ("run feed.csv --state nowhere/saved", "folder"),
        ("run feed.csv --target \x1b[2Jx", r"\x1b[2Jx"),
        ("send feed.csv --to - --stream time --target flow --name pump", "leave out --name"),
        ("walk", "No such command"),
    ],
)
def test_errors_are_one_line_and_lose_nothing(edmstream, line, cause):
    Path("kept").write_text("precious")
    Monitor().save("saved")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, out, err = edmstream(line)
    assert (code > 0, out, err.count("\n")) == (True, "", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("ending", "header", "row"),
    [(signal.SIGINT, b"time,flow\n", b"%d,0.5\n"), (signal.SIGTERM, b"", b'{"value": %d}\n')],
)
def test_a_pipe_is_answered_line_by_line_and_a_signal_saves_quietly(tmp_path, ending, header, row):
    with start(f"run - --state {tmp_path / 'saved'}") as process:
        process.stdin.write(header)
        for number in range(5):
            process.stdin.write(row % number)
            assert select.select([process.stdout], [], [], 120)[0]
            assert json.loads(process.stdout.readline())["index"] == number
        process.send_signal(ending)
        assert process.wait(30) == 128 + ending
        assert not [line for line in process.stderr if b"compiling" not in line]
    assert Monitor.load(tmp_path / "saved").count == 5


def test_a_closed_pipe_is_quiet(tmp_path):
    np.savetxt(tmp_path / "long.txt", logistic(5000))
    with start(f"run {tmp_path / 'long.txt'}") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(120) == 0
        assert not [line for line in process.stderr if b"compiling" not in line]


def on_a_terminal(line):
    ours, theirs = pty.openpty()
    shown = b""
    with start(line, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    return shown.decode()


def test_a_terminal_gets_words_and_a_summary_rather_than_json(tmp_path):
    frame = FRAME.drop([50, 51]).rename(columns={"flow": "[red]flow\x1b[2J"})
    frame.iloc[190, 1] = 1e12
    frame.to_csv(tmp_path / "feed.csv", index=False)
    shown = on_a_terminal(f"run {tmp_path / 'feed.csv'}")
    for words in (
        r"[red]flow\x1b[2J",
        "a gap of 2 steps",
        "anomaly",
        "a step of 1 hour",
        "for 2024-03-09 08:00",
    ):
        assert words in shown
    assert '"index"' not in shown


def test_the_demo_draws_the_feed_and_catches_the_change(tmp_path):
    shown = on_a_terminal(f"demo --rate 5000 --out {tmp_path}/demo.html")
    assert "The dynamics changed around" in (tmp_path / "demo.html").read_text("utf-8")
    assert "Jacobian drift" in shown
    assert "was caught" in shown
    assert "Other shift alerts: 0" in shown


def test_help_imports_nothing_slow():
    script = (
        "import atexit, sys; from edmstream.cli import main; "
        "atexit.register(lambda: print({'numpy', 'numba', 'river', 'rich'} & set(sys.modules))); main()"
    )
    shown = subprocess.run(
        [sys.executable, "-c", script, "run", "--help"], env=ENVIRONMENT, capture_output=True
    )
    assert b"--target" in shown.stdout
    assert shown.stdout.endswith(b"set()\n")


def test_compiling_is_announced_once():
    script = (
        "import numba; from edmstream.cli.terminal import announce_compiling; announce_compiling(); "
        "numba.njit(lambda: 1)(); numba.njit(lambda: 2)()"
    )
    shown = subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True)
    assert shown.stderr.count(b"compiling kernels") == 1
    assert b"at every run until NUMBA_CACHE_DIR" in shown.stderr  # these two have no cache
