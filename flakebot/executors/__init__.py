"""Where trials run. Each executor is a `TrialSource`."""
