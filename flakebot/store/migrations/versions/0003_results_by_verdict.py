"""The list of flaky tests finds its verdicts without reading every result."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_index("results_by_verdict", "results", ["repo", "verdict", "test_id", "created_at", "job_id"])
