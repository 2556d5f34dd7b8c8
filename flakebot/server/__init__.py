"""The service: webhooks in, durable jobs, and reports out."""
