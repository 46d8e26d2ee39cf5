"""Calls the code under test, and records what it did."""
