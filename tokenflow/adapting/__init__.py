"""Changing a pretrained model's vocabulary, and its weights and configs with it."""
