"""The parts of `generated_programs.py`."""
