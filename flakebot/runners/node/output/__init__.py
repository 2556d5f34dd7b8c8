"""What each of the tools prints."""
