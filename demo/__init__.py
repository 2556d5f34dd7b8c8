"""`python -m demo`: a red CI run becomes an issue, on a throwaway Gitea."""
