{{ append_extract('csv') }}
