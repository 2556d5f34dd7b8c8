"""Find the failure, compare the commits, pass the gate, check a repro, prove a fix."""
