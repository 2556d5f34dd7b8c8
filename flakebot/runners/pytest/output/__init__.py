"""Reading what pytest prints."""
