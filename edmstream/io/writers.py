"""Steps as lines of JSON or CSV."""

import msgspec

from edmstream.step import Step

_encode = msgspec.json.Encoder(enc_hook=lambda numpy_value: numpy_value.tolist()).encode
_SCORES = "rho,mae,rmse,skill,jacobian_drift,eigenvalue,instability,regime,gap,average"


def json_line(step: Step, stream: str | None = None) -> bytes:
    """One JSON object with the fields of `step`, and `stream` if given. NaN is null; times are RFC 3339.

    Examples
    --------
    >>> from edmstream import Monitor
    >>> json_line(Monitor().update(3.2), "pump-7")[:53]
    b'{"stream":"pump-7","index":0,"time":null,"value":3.2,'
    """
    fields = _encode(step)
    if stream is None:
        return fields + b"\n"
    return b'{"stream":%b,%b\n' % (_encode(stream.encode(errors="replace").decode()), fields[1:])


def csv_header(horizon: int, streams: bool = False) -> bytes:
    """The header of `csv_line`'s rows. Lists have a column for each step ahead, as in ``forecast_1``."""
    lists = ("forecast", "lower", "upper")
    ahead = ",".join(f"{name}_{number + 1}" for name in lists for number in range(horizon))
    texts = "forecast_time,jacobian,alerts,alert_start,alert_message,note"
    return f"{'stream,' * streams}index,time,value,status,expected,{ahead},{_SCORES},{texts}\n".encode()


def csv_line(step: Step, stream: str | None = None) -> bytes:
    """One row of CSV. NaN is an empty cell, and no text can be taken for a spreadsheet formula."""
    numbers = (
        step.index, step.time, step.value, step.status, step.expected,
        *step.forecast, *step.lower, *step.upper,
        step.rho, step.mae, step.rmse, step.skill, step.jacobian_drift, step.eigenvalue, step.instability,
        step.regime, step.gap, step.average, step.forecast_times[0] if step.forecast_times else None,
    )  # fmt: skip
    # These cells hold no comma or quote, so their JSON array is a row; the csv module is far slower.
    row = _encode(numbers)[1:-1].replace(b"null", b"").translate(None, b'"')
    alerts = b",,"
    if step.alerts:
        kinds = " ".join(alert.kind for alert in step.alerts).encode()
        message = _text(" ".join(alert.message for alert in step.alerts))
        alerts = b"%b,%d,%b" % (kinds, min(alert.start for alert in step.alerts), message)
    name = b"" if stream is None else _text(stream) + b","
    return b'%b%b,"%b",%b,%b\n' % (name, row, _encode(step.jacobian), alerts, _text(step.note))


def _text(text: str | None) -> bytes:
    if not text:
        return b""
    guard = "'" if text.lstrip()[:1] in "=+-@\uff1d\uff0b\uff0d\uff20" or text[0] in "\t\r\n" else ""
    return b'"%b"' % (guard + text.replace('"', '""')).encode(errors="replace")
