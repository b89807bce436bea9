"""Conversations, as the typed states see them."""
