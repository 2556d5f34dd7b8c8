"""pytest: its workers, its ids and its repros."""
