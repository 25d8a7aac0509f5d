"""Reading tables and writing steps."""
