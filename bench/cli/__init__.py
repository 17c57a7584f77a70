"""The command line: a module for each command, which is imported only when it is chosen."""
