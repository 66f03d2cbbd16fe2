"""`assay plan`: what a checkout's definitions would do to another project's figures. `preview` is the way in.

It writes only to a scratch folder. Of `assurance`, it may import `governance` and `periods`.
"""
