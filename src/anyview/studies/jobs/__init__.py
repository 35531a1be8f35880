"""Many image or object jobs under one set of settings, and the tables that they make."""
