from feedline.schema.columns import Indices

def rotated_draws(
    positions: Indices, lanes: int, which: Indices, groups: Indices, datasets: int, round_size: int
) -> tuple[Indices, Indices]: ...
