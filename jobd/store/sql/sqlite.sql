-- name: schema
CREATE TABLE $format (version INTEGER NOT NULL);
INSERT INTO $format VALUES (1);

CREATE TABLE $jobs (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    queue TEXT NOT NULL,
    name TEXT NOT NULL,
    state INTEGER NOT NULL DEFAULT $waiting,
    size INTEGER NOT NULL,
    due_at INTEGER NOT NULL,
    lease TEXT,
    lease_until INTEGER,
    lost INTEGER NOT NULL DEFAULT 0,
    reason TEXT,
    error TEXT,
    pattern TEXT,
    progress TEXT,
    history TEXT,
    body TEXT NOT NULL
);
CREATE INDEX "$name.jobs_in_order" ON $jobs (state, queue, due_at);
CREATE INDEX "$name.jobs_failed" ON $jobs (state, due_at) WHERE state = $failed;
CREATE INDEX "$name.jobs_by_error" ON $jobs (state, queue, name, pattern, due_at) WHERE state = $failed;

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

CREATE TABLE $cells (name TEXT PRIMARY KEY, value TEXT NOT NULL, expires_at INTEGER);
CREATE INDEX "$name.cells_expiring" ON $cells (expires_at) WHERE expires_at IS NOT NULL;

-- name: claim
-- CROSS JOIN fixes the order of the loops, so a later queue is only read if the earlier ones fall short.
WITH head AS MATERIALIZED (
    SELECT job.seq, job.size
    FROM json_each(:queues) AS wanted CROSS JOIN $jobs AS job
    WHERE job.seq IN (
        SELECT seq FROM $jobs WHERE state = $waiting AND queue = wanted.key AND due_at <= $now
        ORDER BY due_at, seq LIMIT :limit)
    LIMIT :limit
)
UPDATE $jobs SET state = $running, lease = :lease, lease_until = $now + (:queues ->> ('$$.' || json_quote(queue)))
WHERE seq IN (
    SELECT seq FROM head LIMIT max(:idle, :bytes / (SELECT coalesce(max(size), 0) + 1 FROM head)))
RETURNING id, queue, name, $body, due_at, lost, progress, history;

-- name: delete_done
DELETE FROM $jobs WHERE seq IN (
    SELECT seq FROM json_each(:leases) AS given CROSS JOIN $jobs AS job
    WHERE job.id = given.key AND job.lease = given.value);
