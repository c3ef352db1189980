"""What a pipeline is: its nodes, what is known about them, and the contracts between them."""
