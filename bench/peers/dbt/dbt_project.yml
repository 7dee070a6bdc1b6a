name: tpch
profile: duckdb
flags:
  send_anonymous_usage_stats: false
models:
  +materialized: table
