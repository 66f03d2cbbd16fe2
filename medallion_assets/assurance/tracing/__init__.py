"""Follows a figure to the rows behind it, at the versions that it was made from.

`figure_trace` is the way in. It reads tables and writes none. Of `assurance`, it may import `inquiry`.
"""
