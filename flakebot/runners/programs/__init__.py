"""What the runners share whose trial is one run of a program."""
