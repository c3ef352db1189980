from feedline.schema.columns import Indices

def locate(
    positions: Indices, lanes: int, lane_starts: Indices, cuts: Indices
) -> tuple[Indices, Indices, Indices, Indices]: ...
