"""How two graphs differ: from the rewrite log, or by matching their structure."""
