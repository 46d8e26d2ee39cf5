"""What an expression holds."""
