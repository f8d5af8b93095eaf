"""Tables, plots, the report, explanations and launch commands."""
