"""The Python counterparts of the commands: they read inputs, run recipes and save results."""
