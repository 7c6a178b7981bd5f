"""Groups of operators that a plain INT8 range would ruin, and how to find them."""
