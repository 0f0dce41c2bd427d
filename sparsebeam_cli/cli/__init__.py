"""One thin module per command. Each imports its work inside the function body."""
