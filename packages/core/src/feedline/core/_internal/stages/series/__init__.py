"""Windows over time series."""
