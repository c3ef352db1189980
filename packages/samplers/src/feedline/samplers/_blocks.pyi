from feedline.schema.columns import Indices

def permute_blocks(
    positions: Indices,
    n: int,
    block_rows: int,
    lanes: int,
    short_slot: int,
    window_key: int,
    block_key: int,
    block_table: Indices | None,
) -> Indices: ...
