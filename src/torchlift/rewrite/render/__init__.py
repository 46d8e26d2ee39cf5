"""Turns a fix into text edits: templates, layout and imports."""
