"""Files as saved, to and from text."""
