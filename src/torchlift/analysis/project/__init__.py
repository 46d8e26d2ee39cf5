"""The modules of a project, their imports, and what a name refers to across them."""
