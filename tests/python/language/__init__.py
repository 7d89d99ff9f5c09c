"""What a kernel may say, and what that means."""
