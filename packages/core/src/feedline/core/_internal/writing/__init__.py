"""`Dataset.write`: a file or a cache that appears whole or not at all."""
