"""Parquet files. All but the adapter runs on Spark's executors."""
