"""Files as loggers and spreadsheets save them give the clean file's readings, or name the cause."""

import gzip
import json
import math
from contextlib import suppress
from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edmstream.io.feed import Feed
from edmstream.io.table import MAX_LINE, Table

TIMES = [datetime(2024, 3, 10) + timedelta(hours=6 * number) for number in range(40)]
VALUES = (1500 * np.random.default_rng(0).normal(size=40)).round(2).tolist()


def table(row="{t},{v}", header="time,flow\n", end="\n"):
    return header + "".join(
        row.format(t=t, v=v, n=n) + end for n, (t, v) in enumerate(zip(TIMES, VALUES, strict=True))
    )


def european(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(tmp_path):
    def read(content, *columns, encoding=None, first_row=None, **options):
        path = tmp_path / "feed"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with Table(str(path), encoding, wanted=columns[:1], first_row=first_row) as opened:
            feed = Feed(opened, *columns, **options)
            frame = pd.DataFrame(list(feed), columns=["stream", "value", "x", "time"], dtype=object)
        frame.attrs["remarks"] = "; ".join(feed.remarks())
        return frame

    return read


SAME = {
    "clean": table(),
    "tabs": table("{t}\t{v}", "time\tflow\n"),
    "bars": table("{t} | {v}", "time | flow\n"),
    "spaces": table("{t:%Y-%m-%dT%H:%M}   {v}", "# time flow\n"),
    "spaces, date and time": table("{t} {v}", ""),
    "decimal commas": european(table("{t};{v}", "Zeit;Fluss\n")),
    "quoted decimal commas": table('{t},"{v}"').replace(".", ","),
    "thousands points": european(table("{t};{v:,}", "time;flow\n")),
    "thousands commas": table('{t},"{v:,}"'),
    "units in cells": table("{t},{v} m³/h"),
    "typeset minus": table().replace(",-", ",\u2212"),
    "byte-order mark and CRLF": "\ufeff" + table(end="\r\n"),
    "CR": table(header="time,flow\r", end="\r"),
    "titles": table(header="Plant report 2024,\nInterval,360\nExported,2024-05-01\n\ntime,flow\n"),
    "title on the header": table(header="Site,North\ntime,flow\n"),
    "comments": table(header="# logger 7, v2.1\n# 2024-05-01\ntime,flow\n"),
    "sep line": table("{t};{v}", "sep=;\ntime;flow\n"),
    "units row": table(header="time,flow\n-,l/s\n"),
    "campbell": table(
        '"{t}",{n},{v}', '"TOA5","CR1000","12"\n"TIMESTAMP","RECORD","F"\n"TS","RN","l"\n"","","Avg"\n'
    ),
    "line break in a name": table(header='time,"flow\n(l/s)"\n'),
    "no header": table(header=""),
    "title and no header": table(header="Flow at the north works\n"),
    "blank rows": table(end="\n\n,\n  \n"),
    "trailing separators": table("{t},{v},", "time,flow,\n"),
    "row numbers": table("{n},{t},{v}", ",time,flow\n"),
    "a remark column": table("{v},fine,{t}", "flow,remark,when\n"),
    "total": table() + "Total,12.5\n",
    "header again": table() + "time,flow\n",
    "day first": table("{t:%d/%m/%Y %H:%M},{v}"),
    "month first": table("{t.month}/{t.day}/{t:%y %I:%M %p},{v}"),
    "dots": table("{t:%d.%m.%Y %H:%M:%S},{v}"),
    "year first": table("{t:%Y/%m/%d} {t.hour}:00,{v}"),
    "month names": table('"{t:%b %d, %Y %H:%M} CET",{v}'),
    "dotted clock": table("{t.day}.{t.month}.{t.year} klo {t.hour}.{t:%M},{v}", "Aika,Virtaus\n"),
    "dotted clock apart": table("{t:%d-%m-%Y},{t:%H.%M.%S},{v}", "Dato,Tid,Flow\n"),
    "a dot after the day": table("{t:%Y. %m. %d.} {t.hour}:00:00,{v}", "Idő,Áram\n"),
    "a word after the year": table('"{t:%d.%m.%Y} \u0433., {t.hour}:00:00",{v}'),
    "chinese": table("{t:%y}年{t.month}月{t.day}日 {t:%H}时{t:%M}分{t:%S}秒,{v}", "时间,流量\n"),
    "korean": table("{t:%Y-%m-%d %p %I:%M},{v}", "시간,유량\n").replace("AM", "오전").replace("PM", "오후"),
    "kibana": table('"{t:%b %d, %Y @ %H:%M:%S}.000",{v}', "@timestamp,flow\n"),
    "a file name's stamp": table("{t:%Y-%m-%d_%H-%M-%S},{v}", "when,flow\n"),
    "compact hours": table("{t:%Y%m%d%H},{v}", "MESS_DATUM,flow\n"),
    "hobo": table(
        "{n},{t:%m/%d/%y %I:%M:%S %p},{v},",
        '"Plot Title: 104"\n"#","Date Time, GMT-05:00","Temp, °C (LGR S/N: 104)","End Of File"\n',
    ),
    "entry numbers": table("{t} UTC,{n},{v}", "created_at,entry_id,field1\n"),
    "labels of filtered rows": table("{n}5,{t},{v}", ",time,flow\n"),
    "day-month-year names": table("{t:%d-%b-%y %H:%M},{v}"),
    "compact": table("{t:%Y%m%d%H%M},{v}"),
    "date and time apart": table("{t:%d.%m.%Y},{t:%H:%M},{v}", "Date,Time,flow\n"),
    "date and hour": table("{t:%Y-%m-%d},{t.hour},{v}", "date,hour,flow\n"),
    "a fixed date beside the time": table("2024-01-01T00:00,{t},{v}", "_start,_time,_value\n"),
    "a true-or-false column": table("{t},{v},true", "time,flow,valid\n"),
    "calendar columns": table("{t.year},{t.month},{t.day},{t.hour},{v}", "Year,Month,Day,Hour,flow\n"),
    "serial days": "Date,flow\n" + "".join(f"{45361 + n / 4},{v}\n" for n, v in enumerate(VALUES)),
    "newest first": "time,flow\n" + "".join(table(header="").splitlines(keepends=True)[::-1]),
    "gzip": gzip.compress(table().encode()),
    "parquet": pd.DataFrame({"flow": VALUES}, pd.DatetimeIndex(TIMES)).to_parquet(),
    "json lines": table('{{"at": "{t}", "seq": {n}, "data": {{"flow": {v}}}}}', ""),
    "json lines with commas": table('{{"at": "{t}", "flow": "{v}"}},', ""),
}


@pytest.mark.parametrize("form", SAME)
def test_the_clean_files_readings(read, form):
    frame = read(SAME[form])
    assert frame.value.tolist() == VALUES
    assert frame.time.tolist() == TIMES
    assert set(frame.stream) == {None}


@pytest.mark.parametrize(
    "content",
    [
        table("{v}", ""),
        table("{v}", "flow\n", "\n \n"),
        european(table("{v}", "flow\n")),
        table("{v}", "T\n"),
        table("{v}", 'Plant report\n""\nflow\n'),
    ],
)
def test_bare_numbers(read, content):
    frame = read(content)
    assert (frame.value.tolist(), set(frame.time)) == (VALUES, {None})


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
def test_pandas_numbers_for_unnamed_columns_are_not_a_reading(read, options):
    values = [number + 0.25 for number in range(40, 0, -1)]
    series, frame = pd.Series(values), pd.DataFrame(zip(values[::-1], values, strict=True))
    for content, *target in (
        (series.to_csv(index=False, **options),),
        (frame.to_csv(index=False, **options), "1"),
        (series.set_axis(range(7, 47)).to_csv(**options),),
    ):
        with pytest.raises(ValueError, match="--first-row values or --first-row names"):
            read(content, *target)
        assert read(content, *target, first_row="names").value.tolist() == values
    for content in (series.to_csv(**options), series.set_axis(TIMES).to_csv(**options)):
        assert read(content).value.tolist() == values
    assert read(pd.Series([1.5, 3.0]).to_csv(index=False, **options)).value.tolist() == [1.5, 3]
    assert read(pd.Series([4, 7]).to_csv(index=False), first_row="names").value.tolist() == [4, 7]


def test_a_first_reading_of_zero_is_kept(read):
    for content in ("0.0\n0.5\n0.25\n", "0\n0.5\n1\n", "0\n4\n7\n", "0\n"):
        assert read(content).value.tolist() == [float(cell) for cell in content.split()]
    assert read("0\n0.5\n0.25\n", first_row="values").value.tolist() == [0, 0.5, 0.25]
    assert read("flow\n0\n0.5\n0.25\n", first_row="names").value.tolist() == [0, 0.5, 0.25]


@pytest.mark.parametrize("mark", ["N/A", "NaN", '""', "#DIV/0!", "null"])
@pytest.mark.parametrize("row", ["{}", "2024-01-0{n},{}"])
def test_marks_of_no_value_are_missing_even_in_the_first_row(read, mark, row):
    cells = [mark, 1.5, mark, 2.5]
    header = "flow\n" if row == "{}" else "day,flow\n"
    frame = read(header + "".join(row.format(cell, n=n + 1) + "\n" for n, cell in enumerate(cells)))
    np.testing.assert_equal(frame.value.tolist(), [math.nan, 1.5, math.nan, 2.5])
    assert frame.attrs["remarks"] == ""


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\r\n"])
def test_a_blank_line_between_lone_readings_is_an_empty_cell(read, end):
    frame = read(end.join(["flow", "1", "", "2", "3", "", "", "4", "", ""]))
    np.testing.assert_equal(frame.value.tolist(), [1, math.nan, 2, 3, math.nan, math.nan, 4])
    assert "3 blank lines taken as missing" in frame.attrs["remarks"]


def test_a_blank_line_among_events_or_json_lines_is_nothing(read):
    assert read("1\n2\n\n3\n", events=True).time.tolist() == [1, 2, 3]
    assert read('{"v": 1}\n{"v": 2}\n\n{"v": 3}\n').value.tolist() == [1, 2, 3]


@pytest.mark.parametrize("remark", ["2024-03-01", "cleaned at 10:30"])
def test_an_occasional_remark_is_not_the_time(read, remark):
    frame = read(table("{v},", "flow,note\n").replace(f"{VALUES[5]},", f"{VALUES[5]},{remark}"))
    assert (frame.value.tolist(), set(frame.time)) == (VALUES, {None})


def test_what_is_skipped_or_unreadable_is_counted(read):
    frame = read("time,flow\n,kW\n1,5 kW\n2,oops\n\n3,900 W\nlater,4\n4,7,5\n5,6 kW\n6,7 kW\n7,8 kW\n")
    np.testing.assert_equal(frame.value.tolist(), [5, math.nan, math.nan, 6, 7, 8])
    assert frame.attrs["remarks"] == (
        "1 blank row skipped (first on line 5); 3 rows skipped as no reading (first on line 2); "
        "2 unreadable values taken as missing (first on line 4: 'oops')"
    )


def test_names_match_in_any_case_and_without_units(read):
    frame = read(table("{t},{v},{n}", " Time , Flow Rate (l/s), PUMP_SPEED\n"), "flow rate", ["pump speed"])
    assert (frame.value[3], frame.x[3]) == (VALUES[3], {"PUMP_SPEED": 3.0})


def test_columns_that_share_a_name_or_have_a_unit_after_a_comma(read):
    content = table("{t},{v},{n},1", 'time,"Temp, °C (LGR S/N: 104)",rpm,rpm\n')
    frame = read(content, "temp", ["3", "4"])
    assert (frame.value[3], frame.x[3]) == (VALUES[3], {"rpm (3)": 3, "rpm (4)": 1})
    with pytest.raises(ValueError, match="2 columns are named 'rpm'"):
        read(content, "rpm")


def test_with_no_time_column_every_column_is_data(read):
    for header in ("T,flow\n", "response_time,flow\n", ""):
        with pytest.raises(ValueError, match="--target"):
            read(table("{v},{v}", header))


def test_progress_is_known_after_the_last_row(tmp_path):
    (tmp_path / "feed").write_text(table())
    with Table(str(tmp_path / "feed")) as opened:
        assert len(list(opened.rows)) == 40
        assert opened.share_read() == 1


def test_numeric_times(read):
    assert read("1700000000,5\n1700000060,6\n").time.tolist() == [1_700_000_000, 1_700_000_060]
    assert read("v,recorded_at\n5,1700000000\n").time.tolist() == [1_700_000_000]
    assert read("Time (s);v\n0,5;1\n1;2\n1,5;3\n").time.tolist() == [0.5, 1, 1.5]


@pytest.mark.parametrize(
    "spelling", ["2024-02", "Feb 2024", "Feb-24", "02/2024", "2024M02", "20240201", "202402"]
)
def test_months(read, spelling):
    assert read(f"date,v\n{spelling},1\n").time.tolist() == [datetime(2024, 2, 1)]


def test_offsets_and_times_of_day(read):
    stamp = read("t,v\n13/01/2024 10:00 GMT+0100,1\n").time[0]
    assert stamp == datetime(2024, 1, 13, 10, tzinfo=timezone(timedelta(hours=1)))
    for stamps in ("23:59:59 00:00:00", "23:59:59 24:00:00", "11:59:59AM 12:00:00PM", "59:59.5 00:00.5"):
        times = read("time,v\n" + "".join(f"{stamp},1\n" for stamp in stamps.split())).time
        assert times[1] - times[0] == timedelta(seconds=1)


@pytest.mark.parametrize("form", ["%m/%d/%Y %I:%M:%S %p", "%d-%b-%Y %H:%M:%S", "%a, %B %d, %Y at %I:%M:%S%p"])
def test_every_hour_of_the_day(read, form):
    times = pd.date_range("2024-03-13", periods=300, freq="593s")
    assert read("".join(f'"{time:{form}}",1\n' for time in times)).time.tolist() == list(times)


def test_a_dotted_clock_has_minutes_and_a_duration_has_days(read):
    assert read("t;v\n13.01.2024 06.30;1\n").time[0] == datetime(2024, 1, 13, 6, 30)
    times = read("elapsed,v\n0 days 06:00:00,1\n2 days 07:00:00,2\n").time
    assert times[1] - times[0] == timedelta(hours=49)


def test_numbers_above_the_header_are_not_readings(read):
    frame = read(table("{n},{v}", "latitude,longitude\n52.5,13.4\n\nstep,flow\n"))
    assert (frame.value.tolist(), frame.time[0]) == (VALUES, 0)


def test_an_unreadable_first_value_keeps_its_row(read):
    frame = read("state,at\nunavailable,2024-01-01\n5,2024-01-02\n6,2024-01-03\n")
    np.testing.assert_equal(frame.value.tolist(), [math.nan, 5, 6])


def test_rows_that_share_their_times_are_not_dropped_unasked(read):
    content = table("{t},1,{v}\n{t},2,{n}", "time,unit,v\n")
    with pytest.raises(ValueError, match="share a time: pass --stream"):
        read(content, "v")
    assert read(content, stream=["unit"]).value[::2].tolist() == VALUES


def test_a_date_far_down_the_file_settles_the_order(read):
    times = pd.date_range("2024-03-01", periods=2000, freq="10min")
    assert read("".join(f"{time:%d/%m/%Y %H:%M},1\n" for time in times)).time.tolist() == list(times)


@pytest.mark.parametrize("name", ["sensor", "where"])
def test_a_long_table(read, name):
    frame = read(table("{t},north,{v}\n{t},south,{n}", f"time,{name},value\n"))
    assert frame.value[frame.stream == "north"].tolist() == VALUES
    assert frame.value[frame.stream == "south"].tolist() == list(range(40))


@pytest.mark.parametrize("header", ["time,sensor,metric,v\n", "time,sensor,what,v\n"])
def test_two_columns_name_a_stream_together(read, header):
    frame = read(table("{t},a,heat,{v}\n{t},a,damp,1\n{t},b,heat,2\n{t},b,damp,3", header))
    assert frame.stream[:4].tolist() == ["a/heat", "a/damp", "b/heat", "b/damp"]
    assert frame.value[::4].tolist() == VALUES


def test_influxdbs_annotated_tables(read):
    header = "#group,false,false,true,false,false,true,true\n#default,mean,,,,,,\n"
    header += ",result,table,_start,_time,_value,_field,_measurement\n"
    row = ",,%d,2024-03-01T00:00:00Z,{t:%%Y-%%m-%%dT%%H:%%M:%%S}Z,{v},%s,air"
    frame = read(table(row % (0, "heat"), header) + table(row % (1, "damp"), "\n" + header))
    assert frame.stream.tolist() == ["heat/air"] * 40 + ["damp/air"] * 40
    assert frame.value.tolist() == VALUES * 2


def test_streams_whose_stamps_differ_are_not_taken_for_one(read):
    content = table("a,{v},{t}", "entity_id,state,last_changed\n") + table("b,{n},{t}.3", "")
    assert read(content).stream.value_counts().tolist() == [40, 40]
    with pytest.raises(ValueError, match=r"line 42.*--stream 'thing'"):
        read(content.replace("entity_id", "thing"))
    assert set(read(content, stream=[]).stream) == {None}


def test_a_time_zone_that_changes_in_autumn_is_not_a_stream(read):
    times = pd.date_range("2024-10-28", periods=700, freq="15min", tz="America/New_York")
    assert len(read("at,zone,v\n" + "".join(f"{time:%Y-%m-%d %H:%M,%Z},1\n" for time in times))) == 700


def test_a_second_stream_far_down_the_file_is_not_taken_for_the_first(read):
    content = "time,where,v\n" + "".join(f"{n},{where},1\n" for where in "ab" for n in range(600))
    with pytest.raises(ValueError, match=r"line 602.*--stream 'where'"):
        read(content)
    assert read(content, stream=["where"]).stream.value_counts().tolist() == [600, 600]


def test_a_torn_json_line_is_counted_and_an_absent_field_is_missing(read):
    records = [{"v": 1, "p": 2}, {"v": math.nan, "p": 3}, {"v": 3}]
    frame = read("".join(json.dumps(record) + "\n" for record in records) + '{"v": 4', "v", ["p"])
    np.testing.assert_equal(frame.x.tolist(), [{"p": 2}, {"p": 3}, {"p": math.nan}])
    assert "1 row skipped" in frame.attrs["remarks"]


@pytest.mark.parametrize(
    ("content", "cause", "option", "first"),
    [
        (
            "t,v\n01/02/2024,1\n01/03/2024,2\n",
            "--dates dmy or --dates mdy",
            {"dates": "mdy"},
            datetime(2024, 1, 2),
        ),
        ("t,v\n24/01/15,1\n24/01/16,2\n", "--dates ymd", {"dates": "ymd"}, datetime(2024, 1, 15)),
        ('v\n"1,234"\n"2,345"\n', "line 2.*--decimal", {"decimal": "."}, 1234),
        ("t;v\n1;1.234\n2;987\n", "--decimal", {"decimal": ","}, 1234),
        ("°C\n5\n".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, 5),
        ("v\n5\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, 5),
        ("v\n5\n".encode("utf-16-le"), "utf-16-le", {"encoding": "utf-16-le"}, 5),
        ("Horodatage;v\n10-mars-24 00:00;5\n", "'Horodatage'.*--no-time", {"time": []}, 5),
        (
            table("{t:%d/%b/%Y %H:%M},5", "Data,v\n")[:-1] + "\n01/abr/2024 00:00,5" * 3,
            "abr.*--no-time",
            {"time": []},
            5,
        ),
        ("time,v\nnoon,5\n", "--no-time", {"time": []}, 5),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(read, content, cause, option, first):
    with pytest.raises(ValueError, match=cause):
        read(content)
    frame = read(content, **option)
    assert first in (frame.time[0], frame.value[0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no readings"),
        ("time,flow\n", "no readings"),
        ("time\n1\n2\n3\n", "--events"),
        (b"PK\x03\x04", "save the table as CSV"),
        ('[{"v": 1}, {"v": 2}]', "not JSON Lines"),
        (SAME["gzip"][:-30], "damaged gzip"),
        (SAME["parquet"][:-30], "damaged Parquet"),
        ("1" * 2 * MAX_LINE, "a line of over"),
        ("1," * 5000 + "\n", "more than 4,096 columns"),
        ('v\n1\n"2\n3\n4\n', "line 3: a quote"),
        ("t,v\n2024-01-01,1,5\n2024-01-02,2,5\n", "header has 2 columns and the rows have 3"),
        (table("{n},{v} W") + table("4{n:02},{v} kW", ""), "mixes units"),
        ("t,v\n2024-01-01T00:00,1\n2024-01-01T01:00Z,2\n", "only some times have a UTC offset"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_refusals_name_the_cause(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


PIECES = [
    *',;\t "\n\r#-.:{}[]\0²',
    "1",
    "25",
    "e999",
    "2024-01-31",
    "1/2/3",
    "12:00",
    "Jan",
    "time",
    "N/A",
    "+99",
]
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 40), st.lists(st.sampled_from(PIECES), max_size=6))
)


@settings(max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(SAME)), st.sampled_from([0, 80, 200, 10_000]), EDITS)
def test_a_mangled_file_gives_readings_or_a_message(read, form, length, edits):
    content = SAME[form][:length]
    content = content.encode() if isinstance(content, str) else content
    for where, cut, pieces in edits:
        at = int(where * len(content))
        content = content[:at] + "".join(pieces).encode() + content[at + cut :]
    with suppress(ValueError):
        assert all(isinstance(value, float) for value in read(content).value)
