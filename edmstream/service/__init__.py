"""Many streams in one process: settings, the durable log, workers, sinks and metrics."""

STATE = "edmstream-state"  # the default folder
