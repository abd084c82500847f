"""Users' tables of predictions. Each format is a source of rows, and DuckDB counts them."""
