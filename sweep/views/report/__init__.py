"""The report's page: the points that it holds, its notes, and its HTML, CSS and JavaScript."""
