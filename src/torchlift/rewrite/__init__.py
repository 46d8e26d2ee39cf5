"""The rule API, and the engine that turns findings into text edits."""
