"""Classic attacks on a data set: clean, direct and transfer accuracy, and their checks."""
