"""A survey's results in plain words."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from edmstream.analysis.scans import LEVEL
from edmstream.report.survey import Survey
from edmstream.report.timeline import alerts_of
from edmstream.times import counted, when

_LISTED = 3


class Finding(NamedTuple):
    """The answer to one question. `tone` is ``"alert"``, ``"good"`` or ``"plain"``."""

    question: str
    headline: str
    detail: str
    tone: str = "plain"

    def __str__(self) -> str:
        return f"{self.headline}. {self.detail}"


def findings(survey: Survey) -> list[Finding]:
    """What changed, how well it forecasts, what kind of system it is, what drives it, and what is amiss."""
    found = (_change(survey), _skill(survey), _kind(survey), _drivers(survey), _health(survey))
    return [finding for finding in found if finding]


def _change(survey: Survey) -> Finding:
    alerts, question = alerts_of(survey.steps), "Did it change?"
    shifts = [each for each in alerts if each.kind == "regime_shift"]
    kinds = Counter(each.kind for each in alerts)
    others = [counted(kinds["early_warning"], "early warning")] * bool(kinds["early_warning"])
    others += [counted(kinds["anomaly"], "short surprise")] * bool(kinds["anomaly"])
    also = f"The monitor noted {' and '.join(others)}." if others else ""
    if not shifts and survey.steps["jacobian_drift"].isna().all():
        detail = f"The monitor needs a few hundred readings that vary to learn what is normal. {also}"
        return Finding(question, "Too early to tell", detail.strip())
    if not shifts:
        quiet = f"The monitor raised no alert in {counted(len(survey.steps), 'reading')}."
        return Finding(question, "No regime shift was found", also or quiet, "plain" if others else "good")
    last = shifts[-1]
    began, delay = when(last.start_time, last.start), counted(last.index - last.start, "reading")
    if len(shifts) == 1:
        detail = f"The shift was caught {delay} after its estimated onset. {also}"
        return Finding(question, f"The dynamics changed around {began}", detail.strip(), "alert")
    regimes = counted(survey.steps["regime"].nunique(), "regime")
    detail = f"It moved among {regimes}. The latest shift began around {began}. {also}"
    return Finding(question, f"The dynamics changed {len(shifts):,} times", detail.strip(), "alert")


def _skill(survey: Survey) -> Finding:
    steps, question = survey.steps, "Can it be forecast?"
    value, errors = steps["value"], steps["value"] - steps["expected"]
    scored = (
        (steps["status"] == "ok") & (steps["status"].shift() == "ok") & errors.notna() & (steps["gap"] == 0)
    )
    scored &= scored.cumsum() > min(scored.sum() // 5, 200)  # the first forecasts are guesses
    moves, values = value.diff()[scored], value[scored]
    if scored.sum() < 10 or not moves.any():
        return Finding(question, "There is too little to score", "Too few readings move, once warmed up.")
    # Beating the last value is no feat on noise, where the mean does that.
    rival, baseline = min(
        ("the last value", moves),
        ("the mean", values - values.mean()),
        key=lambda pair: pair[1].pow(2).mean(),
    )
    gain = 1 - np.sqrt(errors[scored].pow(2).mean() / baseline.pow(2).mean())
    lower, upper = (steps[side].map(lambda bounds: bounds[0]).shift()[scored] for side in ("lower", "upper"))
    detail = (
        f"Once warmed up, the mean one-step error is {errors[scored].abs().mean():.3g}, and the "
        f"{survey.monitor.level:.0%} interval held {values.between(lower, upper).mean():.0%} of the readings."
    )
    if gain < 0.02:
        return Finding(question, f"Forecasts do no better than {rival}", detail)
    return Finding(question, f"Forecasts have {min(gain, 0.99):.0%} less error than {rival}", detail, "good")


def _kind(survey: Survey) -> Finding | None:
    if "theta" not in survey.scans:
        return None
    embedding, horizon, theta = survey.scans.values()
    if embedding.verdict == horizon.verdict and theta.p_value > LEVEL:
        return Finding(
            "What kind of system?", "It looks like noise", "Its past says little about what comes next."
        )
    headline, _, evidence = theta.verdict.partition(": ")
    return Finding("What kind of system?", headline, f"{evidence[0].upper()}{evidence[1:]}")


def _drivers(survey: Survey) -> Finding | None:
    if survey.pairs is None:
        return None
    pairs, name = survey.pairs, survey.name
    links = pairs[pairs["drives"]].sort_values("lag_rho", ascending=False)
    directed, twins = links[~links["in_step"]], links["cause"][links["in_step"] & (links["effect"] == name)]
    causes, effects = (
        directed[a][directed[b] == name] for a, b in (("cause", "effect"), ("effect", "cause"))
    )
    headline = f"No driver of {name} was found"
    if len(causes):
        headline = f"{_listed(causes.tolist())} drive{'s' * (len(causes) == 1)} {name}"
    elif len(twins):
        headline = f"{name} moves in step with {_listed(twins.tolist())}"
    detail = f"{len(links)} of {pairs['p_value'].count()} possible links pass a test that allows for chance."
    if len(effects):
        detail = f"{name} drives {_listed(effects.tolist())}. {detail}"
    return Finding("What drives it?", headline, detail)


def _health(survey: Survey) -> Finding | None:
    statuses, monitor = Counter(survey.steps["status"]), survey.monitor
    faults = [
        (statuses["missing"], "missing or absurd reading"),
        (monitor.gaps, "gap"),
        (monitor.late, "repeated or earlier stamp"),
        (statuses["flatline"], "stuck reading"),
    ]
    listed = [counted(count, noun) for count, noun in faults if count]
    detail = "Forecasts and analyses work around them."
    return Finding("Is the record whole?", _listed(listed, 4), detail) if listed else None


def _listed(names: list[str], most: int = _LISTED) -> str:
    names = names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
