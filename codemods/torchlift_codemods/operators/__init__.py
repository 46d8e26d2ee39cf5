"""Custom operators that the compiler cannot see through."""
