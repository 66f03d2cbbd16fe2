"""What one decision hands on to the next, so that whatever is lost in between is missed.

The evidence store and the lakehouse each keep a copy, and so vouch for each other. Of `assurance`, it may
import `governance`, `facts` and `short_hashes`.
"""
