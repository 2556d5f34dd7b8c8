"""Views of a result: terminal, JSON, Markdown and HTML."""
