"""ClickHouse, embedded or on a server. All SQL lives in this package and in the migrations."""
