"""The built-in rules, one a file. They use only `torchlift.api`, as a private rule package would."""
