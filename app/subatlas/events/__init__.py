"""Live feedback: the log of users' joins, visits, leaves and dismissals, and of deletions."""
