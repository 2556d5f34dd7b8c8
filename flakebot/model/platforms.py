"""Where flakebot runs."""

NOT_ON_WINDOWS = "Windows is not supported: trials need fork and a POSIX shell. Use WSL 2, or Linux or macOS"
