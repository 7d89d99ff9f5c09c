"""Starting and ending a runtime, and its life among threads, signals and processes."""
