{{ append_extract('parquet') }}
