"""Images from files and folders, as arrays of one shape."""
