"""What kind of system a feed is, and what drives it: scans, cross mapping, Jacobians and causal states."""
