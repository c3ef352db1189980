"""CSV and plain text files as datasets."""

from feedline.csv._faults import CsvError, CsvWarning
from feedline.csv._read import read_csv
from feedline.csv._tensorflow import make_csv_dataset
from feedline.csv._text import read_text

__all__ = ["CsvError", "CsvWarning", "make_csv_dataset", "read_csv", "read_text"]
