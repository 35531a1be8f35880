"""A study's jobs on Ray workers that share no files with the command."""
