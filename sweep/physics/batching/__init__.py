"""From step times to what a request sees, under each way of batching."""
