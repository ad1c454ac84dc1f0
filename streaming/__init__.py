"""The Spark query that hosts the peers."""
