"""Says in English what verification found. The verifier itself makes no sentence, and decides on none."""
