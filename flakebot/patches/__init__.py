"""From what the experiments showed to patches that may end the failure. Text in, text out: nothing runs."""
