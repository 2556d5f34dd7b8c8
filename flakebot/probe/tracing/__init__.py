"""Records what a program computes, so that two runs can be compared. `writer.py` has the format."""
