"""The general number parser. It is reached from Cython alone, through `_decimal.pxd`."""
