"""The parts of AutoEDM: a local and a linear expert, the tuning of each, and their blend."""
