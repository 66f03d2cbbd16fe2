"""Answers about a stored decision: its figures, why they moved, and one file with all that it rests on.

Nothing here changes the project. Of `assurance`, it may import `periods`, `disclosures`, `governance` and
`pages`.
"""
