"""Code that runs inside the user's test process: Python 3.9+, standard library only."""
