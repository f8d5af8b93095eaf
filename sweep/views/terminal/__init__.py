"""Views as plain text, for terminals, and as CSV and JSON, for programs."""
