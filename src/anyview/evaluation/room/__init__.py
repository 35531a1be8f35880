"""Path-traced photographs of a printed object on a table.

This is a second opinion, so it uses none of the optimiser's rendering, shading or colour code.
Lengths are in radii of the object, y is up, and the table's top is at y = 0.
"""
