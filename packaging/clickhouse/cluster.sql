-- ktally's tables, schema version 1, for the sharded cluster named 'ktally'. On every node, before
-- any agent starts: create the database ktally_shard, run tables.sql in it, then run this file in
-- the database that agents and readers use.
--
-- A row that is sent twice must reach the same shard twice, so the sharding keys depend on the row
-- alone. Change the number of shards only while the agents' queues are empty.

CREATE TABLE IF NOT EXISTS ktally_samples_v1 AS ktally_shard.ktally_samples_v1
ENGINE = Distributed(ktally, ktally_shard, ktally_samples_v1, cityHash64(host));

CREATE TABLE IF NOT EXISTS ktally_rollups_v1 AS ktally_shard.ktally_rollups_v1
ENGINE = Distributed(ktally, ktally_shard, ktally_rollups_v1, id);

CREATE TABLE IF NOT EXISTS ktally_stacks_v1 AS ktally_shard.ktally_stacks_v1
ENGINE = Distributed(ktally, ktally_shard, ktally_stacks_v1, id);

CREATE TABLE IF NOT EXISTS ktally_frames_v1 AS ktally_shard.ktally_frames_v1
ENGINE = Distributed(ktally, ktally_shard, ktally_frames_v1, id);

CREATE TABLE IF NOT EXISTS ktally_usage_v1 AS ktally_shard.ktally_usage_v1
ENGINE = Distributed(ktally, ktally_shard, ktally_usage_v1, cityHash64(host));
