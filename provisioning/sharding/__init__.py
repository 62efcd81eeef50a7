"""Adding shards, sharding collections and switching the balancer."""
