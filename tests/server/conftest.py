from tests.support.bot import start_bot

__all__ = ["start_bot"]
