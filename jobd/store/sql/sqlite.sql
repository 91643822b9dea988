-- name: schema
CREATE TABLE $format (version INTEGER NOT NULL);
INSERT INTO $format VALUES (1);

CREATE TABLE $jobs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    queue TEXT NOT NULL,
    name TEXT NOT NULL,
    state INTEGER NOT NULL DEFAULT $waiting,
    lane TEXT NOT NULL DEFAULT '',
    size INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    lease TEXT,
    lease_until INTEGER,
    lost INTEGER NOT NULL DEFAULT 0,
    rules TEXT,
    unique_key TEXT,
    until_started INTEGER,
    reason TEXT,
    error TEXT,
    pattern TEXT,
    progress TEXT,
    history TEXT,
    -- Gives way to the lease. A row that keeps its size is changed in place, without writing its body again.
    room BLOB DEFAULT (zeroblob(56)),
    body TEXT NOT NULL
);
CREATE INDEX "$name.jobs_in_order" ON $jobs (state, queue, lane, due_at);
-- Only a failed job has a reason. These go by that, not by state, so that a claim has no need to touch them.
CREATE INDEX "$name.jobs_unique" ON $jobs (unique_key) WHERE unique_key IS NOT NULL AND reason IS NULL;
CREATE INDEX "$name.jobs_large" ON $jobs (size) WHERE size > 2000 AND reason IS NULL;
CREATE INDEX "$name.jobs_failed" ON $jobs (due_at) WHERE reason IS NOT NULL;
CREATE INDEX "$name.jobs_by_error" ON $jobs (queue, name, pattern, due_at, lane) WHERE reason <> '';

-- Triggers keep the sizes, so no way in or out can forget them.
CREATE TABLE $sizes (
    queue TEXT PRIMARY KEY,
    live INTEGER NOT NULL,
    failed INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TRIGGER "$name.count_insert" AFTER INSERT ON $jobs BEGIN
    INSERT INTO $sizes VALUES (new.queue, 1, 0) ON CONFLICT DO UPDATE SET live = live + 1;
END;
CREATE TRIGGER "$name.count_delete" AFTER DELETE ON $jobs BEGIN
    UPDATE $sizes SET live = live - (old.state <> $failed), failed = failed - (old.state = $failed)
    WHERE queue = old.queue;
END;
CREATE TRIGGER "$name.count_failed" AFTER UPDATE OF reason ON $jobs
WHEN (old.state = $failed) <> (new.state = $failed) BEGIN
    UPDATE $sizes SET live = live + iif(new.state = $failed, -1, 1), failed = failed + iif(new.state = $failed, 1, -1)
    WHERE queue = old.queue;
END;

CREATE TABLE $lanes (
    queue TEXT NOT NULL,
    lane TEXT NOT NULL,
    vests_at INTEGER,
    not_before INTEGER NOT NULL DEFAULT 0,
    held_until INTEGER NOT NULL DEFAULT 0,
    keep_until INTEGER,
    rules TEXT,
    starts TEXT,
    taken INTEGER NOT NULL DEFAULT 0,
    taken_at INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (queue, lane)
) WITHOUT ROWID;
CREATE INDEX "$name.lanes_in_order" ON $lanes (queue, vests_at);
CREATE INDEX "$name.lanes_marked" ON $lanes (vests_at) WHERE vests_at = -1;
CREATE INDEX "$name.lanes_kept" ON $lanes (keep_until) WHERE keep_until IS NOT NULL;

-- A queue's lease, what its own rate remembers, and when its plain jobs last had their turn among the lanes.
CREATE TABLE $turns (
    queue TEXT PRIMARY KEY,
    lease TEXT NOT NULL,
    holder TEXT NOT NULL,
    lease_until INTEGER NOT NULL,
    plain_turn INTEGER NOT NULL DEFAULT 0,
    starts TEXT,
    taken INTEGER NOT NULL DEFAULT 0,
    taken_at INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE $cells (name TEXT PRIMARY KEY, value TEXT NOT NULL, expires_at INTEGER);
CREATE INDEX "$name.cells_expiring" ON $cells (expires_at) WHERE expires_at IS NOT NULL;

-- name: claim
-- CROSS JOIN and INDEXED BY fix the order of the loops: queue by queue, each from its head, until the limit.
WITH head AS NOT MATERIALIZED (
    SELECT job.seq FROM json_each(:queues) AS wanted CROSS JOIN $jobs AS job INDEXED BY "$name.jobs_in_order"
    WHERE state = $waiting AND queue = wanted.key AND lane = '' AND due_at <= $now
)
UPDATE $jobs SET state = $running, lease = :lease, room = zeroblob(50 - length(:lease)),
    lease_until = $now + coalesce(:duration, :queues ->> ('$$.' || json_quote(queue)))
WHERE seq IN (SELECT seq FROM head LIMIT CASE
    WHEN EXISTS (SELECT 1 FROM json_each(:queues) AS wanted CROSS JOIN $lanes
                 WHERE queue = wanted.key AND vests_at <= $now) THEN 0
    WHEN :limit * 2000 <= :bytes AND NOT EXISTS (SELECT 1 FROM $jobs WHERE size > 2000 AND reason IS NULL) THEN :limit
    ELSE min(:limit, max(:idle, :bytes / (
        SELECT coalesce(max(size), 0) + 1 FROM $jobs WHERE seq IN (SELECT seq FROM head LIMIT :limit)))) END)
RETURNING id, queue, name, $body, due_at, lost, progress, history, unique_key IS NOT NULL;

-- name: claim_lanes
-- A LIMIT can't vary by row, so this takes the lanes that were granted one same count.
-- A lane may have been held since the peek.
WITH head AS MATERIALIZED (
    SELECT job.seq, job.size, given.key AS turn, job.due_at FROM json_each(:lanes) AS given CROSS JOIN $jobs AS job
    WHERE NOT EXISTS (SELECT 1 FROM $lanes WHERE queue = :queue AND lane = given.value AND not_before > $now)
      AND job.seq IN (
        SELECT seq FROM $jobs WHERE state = $waiting AND queue = :queue AND lane = given.value AND due_at <= $now
        ORDER BY due_at, seq LIMIT :count)
)
UPDATE $jobs SET state = $running, lease = :lease, room = zeroblob(50 - length(:lease)), lease_until = $now + :duration
WHERE seq IN (
    SELECT seq FROM head ORDER BY turn, due_at, seq
    LIMIT max(:idle, :bytes / (SELECT coalesce(max(size), 0) + 1 FROM head)))
RETURNING id, queue, name, $body, due_at, lost, progress, history, coalesce(rules, unique_key) IS NOT NULL;

-- name: delete_done
DELETE FROM $jobs WHERE seq IN (
    SELECT seq FROM json_each(:leases) AS given CROSS JOIN $jobs AS job
    WHERE job.id = given.key AND job.lease = given.value);

-- name: shrink
-- Gives the pages of finished jobs back to the file system, a few megabytes at a time, when work is slack.
PRAGMA incremental_vacuum(2000);

-- name: free_pages
PRAGMA freelist_count;
