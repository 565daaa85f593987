"""What the readers of several formats build on."""
