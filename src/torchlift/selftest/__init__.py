"""`torchlift doctor --self-test`: the installed commands, on small projects whose right outcome is known."""
