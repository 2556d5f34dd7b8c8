from tests.support.errands import errands

__all__ = ["errands"]
