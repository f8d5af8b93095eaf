"""Find a front without storing the grid: exhaustively, or by gradient."""
