"""Ways to learn a vocabulary, one to a module. `base` says what each must offer."""
