"""What every part needs, and none of it about networks: errors, progress, files, processes and tools."""
