"""Read users' text and tables, and write files without damaging earlier ones."""
