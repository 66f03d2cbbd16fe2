"""The certificate page. It shows the redacted decision, and loads nothing from elsewhere.

It may import the evidence store and `certification`, and nothing else of `assurance`.
"""
