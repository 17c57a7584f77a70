"""Tables and texts, from rows to encoded splits."""
