"""Forecast the time of the next event: a tap whose drips come at chaotic intervals."""

from datetime import datetime, timedelta

from edmstream import Monitor
from edmstream.signals import logistic

monitor = Monitor(events=True)
now = datetime(2025, 1, 1)
for wait in 1 + logistic(600):
    now += timedelta(seconds=wait)
    step = monitor.update(time=now)

print(f"The last drip fell at {step.time:%H:%M:%S.%f}, after a wait of {step.value:.3f} s.")
print(f"The next is due at {step.forecast_times[0]:%H:%M:%S.%f}.")
print(f"Recent forecasts were off by {1000 * step.mae:.1f} ms on average.")
