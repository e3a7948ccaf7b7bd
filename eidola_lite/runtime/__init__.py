"""What the Python process provides: the bundled files, a progress bar, and a pause of the garbage collector."""
