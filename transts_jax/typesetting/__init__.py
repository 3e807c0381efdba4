"""How results look in a paper: headings and units, LaTeX tables, and figures with bands."""
