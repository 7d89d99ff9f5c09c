"""Answers to other names: `import taichi`, and the addresses in stored pickles."""
