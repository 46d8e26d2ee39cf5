"""What only `migrate --compile --run` can offer: it compiles the program's step with and without each of these."""
