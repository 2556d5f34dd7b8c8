"""Storing jobs and putting them on the DBOS queues, in a fair order.

DBOS holds the queues. It hands each job to one worker, keeps to priorities, delays and limits on concurrency,
and resumes a process's jobs after a crash. The rest is done here, since DBOS does not fit:

- A fair order. DBOS shares a queue among partitions at random, so urgency would count only in one repository.
- Retries. A step that waits to retry keeps its worker's slot, and an outage can last for days.
- Cancelling. DBOS interrupts only async steps, and a cancelled job must still tell whoever waits.
- Noticing a dead worker. DBOS keeps no heartbeat.
- Storing a burst of webhooks. DBOS enqueues one job at a time, which is too slow for 100 a second.
- The `jobs` table. Jobs are looked up by repository and pull request, and keep one id through all retries.
"""
