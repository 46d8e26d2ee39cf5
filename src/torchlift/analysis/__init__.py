"""What a name refers to, what kind of value an expression is, and who calls a function."""
