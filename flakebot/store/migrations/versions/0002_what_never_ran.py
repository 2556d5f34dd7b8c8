"""What a failed job kept from running, and runs that were taken for tests of the default branch."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    nothing = '{"version": 1, "value": []}'
    op.add_column("ci_jobs", sa.Column("unrun", sa.Text(), nullable=False, server_default=nothing))
    runs = sa.table("runs", sa.column("event"), sa.column("on_default", sa.Boolean()))
    others = runs.c.event.not_in(("push", "schedule", "workflow_dispatch"))
    op.execute(runs.update().where(runs.c.on_default, others).values(on_default=False))
