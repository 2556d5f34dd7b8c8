"""Rust, through cargo."""
