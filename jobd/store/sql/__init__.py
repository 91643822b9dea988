"""One store in SQL, with a dialect for each database."""
