"""CSV files as datasets."""

from feedline.csv._faults import CsvError, CsvWarning
from feedline.csv._read import read_csv
from feedline.csv._tensorflow import make_csv_dataset

__all__ = ["CsvError", "CsvWarning", "make_csv_dataset", "read_csv"]
