"""Views of where two runs part. `outline` words the report once, and each view lays it out."""
