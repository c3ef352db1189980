"""The builders that come with feedline."""
