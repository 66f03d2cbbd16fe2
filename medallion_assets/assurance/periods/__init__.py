"""A product's periods as the host sees them: their signatures, their frozen files and their figures.

Which signatures count is for the evaluator's own `PeriodBook` to say. Of `assurance`, it may import
`governance` and `continuity`.
"""
