"""Text of fixed width. All but the adapter runs on Spark's executors."""
