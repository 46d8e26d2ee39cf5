"""Loads the user's code and holds it in: limits, stand-ins, and devices that are not there."""
