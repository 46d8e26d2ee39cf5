"""Makes a call's inputs from a recipe, and changes a recipe that failed."""
