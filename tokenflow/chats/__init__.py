"""Conversations: from a row of any shape, through the model's template, to ids and a mask."""
