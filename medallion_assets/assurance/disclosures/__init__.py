"""What a decision tells besides its findings: notes, the rows that left, and the files that it rests on.

It may import `controls`, `lakehouse` and `contracts`, and nothing else of `assurance`.
"""
