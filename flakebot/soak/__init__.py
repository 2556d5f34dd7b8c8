"""Running many trials: workspaces, sandbox, load and parallel workers."""
