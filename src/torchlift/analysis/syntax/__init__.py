"""Trees, scopes and the flow of bindings. Knows no library."""
