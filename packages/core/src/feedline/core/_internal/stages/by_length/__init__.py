"""`batch_by_length`, and what `pack` shares with it: plans that are made from rows' lengths."""
