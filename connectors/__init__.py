"""The outside world: Kafka clients, HTTP and other peers."""
