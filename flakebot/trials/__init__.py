"""Trials as the method sees them: their source, their budget, and counts that audit themselves."""
