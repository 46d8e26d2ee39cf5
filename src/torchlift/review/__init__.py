"""`torchlift review`: one fix at a time."""
