"""Many processes on one database: who is alive, where trials run, and how a soak is shared."""
