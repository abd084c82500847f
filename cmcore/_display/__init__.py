"""Reports, tables and plots, from exact counts on the host."""
