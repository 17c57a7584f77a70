"""The one reader of users' files: archives, images and tables."""
