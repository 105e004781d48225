"""How sure a blend's weights are, and what each candidate is worth."""
