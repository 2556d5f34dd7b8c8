"""Storing jobs and putting them on the DBOS queues, in a fair order."""
