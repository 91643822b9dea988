"""What applications call: defining jobs and dispatching them."""
