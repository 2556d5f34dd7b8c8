"""unittest's and Django's own runners. Trials run in the workers that pytest has."""
