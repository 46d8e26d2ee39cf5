"""What a run found, as text, a diff or JSON."""
