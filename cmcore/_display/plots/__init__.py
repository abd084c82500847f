"""Drawing. matplotlib is imported only when one of these modules is."""
