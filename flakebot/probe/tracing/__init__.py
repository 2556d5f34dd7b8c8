"""Records what a program computes, so that two runs can be compared. `docs/diverge.md` has the format."""
