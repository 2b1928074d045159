"""Read Parquet, after checking the size that it decodes to."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from helpers.tables.formats.limits import MAX_ROWS, check_decompressed_size, check_limit


def read_parquet(path: Path) -> pd.DataFrame:
    """Return the table in `path`, with any named index as columns."""
    _check_decoded_size(path)
    table, schema = pd.read_parquet(path), pq.read_schema(path)
    for name in table.select_dtypes("float"):
        # Integers with nulls were converted to floats, which lose the last digits of a long id.
        if table[name].hasnans and pa.types.is_integer(schema.field(str(name)).type):
            nullable = pd.read_parquet(path, columns=[name], dtype_backend="numpy_nullable")
            table[name] = nullable[name]
    table = table.reset_index(drop=not any(table.index.names))
    table.index += 1
    return table


def _check_decoded_size(path: Path) -> None:
    """Reject a small file that decodes to a huge table, as one long repeated string does."""
    metadata = pq.read_metadata(path)
    check_limit(path, metadata.num_rows, MAX_ROWS, "rows")
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(index) for group in row_groups for index in range(group.num_columns)]
    check_decompressed_size(path, sum(chunk.total_uncompressed_size for chunk in chunks))
    check_decompressed_size(path, 4 * sum(chunk.num_values for chunk in chunks))
    # The metadata does not bound the size of dictionary-encoded or prefix-encoded strings.
    strings = [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
    dictionary_columns = {chunk.path_in_schema for chunk in strings if chunk.has_dictionary_page}
    prefix_columns = {c.path_in_schema for c in strings if "DELTA_BYTE_ARRAY" in c.encodings}
    if not (columns := sorted(dictionary_columns | prefix_columns)):
        return
    byte_count = 0
    with pq.ParquetFile(path, read_dictionary=list(dictionary_columns - prefix_columns)) as file:
        for batch in file.iter_batches(256 if prefix_columns else 65_536, columns=columns):
            byte_count += sum(map(_count_decoded_bytes, batch.columns))
            check_decompressed_size(path, byte_count)


def _count_decoded_bytes(array: pa.Array) -> int:
    """Return the size that `array` would have with its dictionaries decoded."""
    if isinstance(array, pa.DictionaryArray):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if isinstance(array, pa.StructArray):
        return sum(map(_count_decoded_bytes, array.flatten()))
    return _count_decoded_bytes(array.values) if pa.types.is_nested(array.type) else array.nbytes
