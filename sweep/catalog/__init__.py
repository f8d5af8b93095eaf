"""Models, chips, precisions, engines and scores."""
