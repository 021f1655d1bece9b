"""Edit suggestions: the lexicon, its ranking, and the sensitive-content filters."""
