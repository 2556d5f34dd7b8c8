"""What CI left behind, as test cases and failures. Each runner adds its own `Format`."""
