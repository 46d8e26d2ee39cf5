"""From records to verdicts. Pure functions: nothing here runs code, reads a file or makes a sentence."""
