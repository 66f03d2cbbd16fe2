"""What contracts mean in Spark SQL. Stages and controls both start from here. Private."""
