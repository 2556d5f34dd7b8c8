"""What the cargo and go runners share."""
