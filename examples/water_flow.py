"""Monitor a real pipeline: two months of hourly flow that ship with river (courtesy of Tecnojest s.r.l.).

The feed has gaps, a change to summer time, and three episodes of water loss.
"""

from river import datasets

from edmstream import Monitor

monitor = Monitor(horizon=6)
for fields, litres_per_second in datasets.WaterFlow():
    step = monitor.update(litres_per_second, time=fields["Time"])
    for alert in step.alerts:
        print(f"{alert.time:%d %b %H:%M}  {alert.kind}: {alert.message}")

print(f"\n{monitor.count:,} readings, one every {monitor.clock.describe_step()}, with {monitor.gaps} gaps")
for time, forecast, lower, upper in zip(
    step.forecast_times, step.forecast, step.lower, step.upper, strict=True
):
    print(f"{time:%d %b %H:%M}  {forecast:.1f} l/s ({lower:.1f} to {upper:.1f})")
