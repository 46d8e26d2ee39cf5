"""What to run and on what: targets, hints for their inputs, scenarios, and recorded calls."""
