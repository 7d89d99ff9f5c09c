"""Windows, image and video files, and the command line."""
