"""Methods, each a short arrangement of goal, budget and step for the one loop."""
