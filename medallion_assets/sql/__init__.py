"""What a contract means in SQL, as plain text with no Spark. Private."""
