"""Test runners behind one protocol."""
