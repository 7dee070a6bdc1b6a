duckdb:
  target: file
  outputs:
    file:
      type: duckdb
      path: warehouse.duckdb
      threads: 2
