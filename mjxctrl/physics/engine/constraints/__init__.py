"""Soft constraints. Each kind is a group of rows with the methods of `rows.Rows`."""
