"""The habits of other libraries, which nothing below this folder knows."""
