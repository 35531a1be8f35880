"""The thing being changed, seen two ways: a small canvas to optimise, and the file to judge."""
