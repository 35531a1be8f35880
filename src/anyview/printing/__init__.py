"""From a run to something that can be printed, and from photographs of it back to pictures."""
