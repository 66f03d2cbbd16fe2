"""Drafts the signature that closes or restates a period, and refuses one that should not be given.

Of `assurance`, it may import `periods`, `inquiry` and `standing`.
"""
