"""What an operator needs of a process that runs unattended: logs, metrics, readiness and retention."""
