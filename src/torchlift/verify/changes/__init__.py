"""What differs between two versions: functions, statements, and the slices and fragments that run them."""
