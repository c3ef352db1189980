"""A dataset for workers, apart from the jobs so that they need not import the peers."""


class Totals:
    """A map-style dataset with some work for each row."""

    def __init__(self, prices):
        self._prices = prices

    def __len__(self):
        return len(self._prices)

    def __getitem__(self, index):
        return {"total": sum(self._prices[index] * rate for rate in range(100))}
