-- The statements that every dialect shares. Batches arrive as one JSON parameter:
-- `rows` walks an array of arrays, `texts` an array of text, `pairs` an object of text.

-- name: now
SELECT $now;

-- name: format
SELECT version FROM $format;

-- name: insert
INSERT INTO $jobs (id, queue, name, size, due_at, body)
SELECT value->>0, value->>1, value->>2, octet_length(value->>3),
       coalesce(CAST(value->>5 AS BIGINT), $now + CAST(value->>4 AS BIGINT)), value->>3
FROM $rows(:jobs) WHERE true
ON CONFLICT DO NOTHING;

-- name: check_size
SELECT $refuse(queue) FROM $sizes WHERE queue = :queue GROUP BY queue HAVING sum(live) > :max_size;

-- name: move
UPDATE $jobs AS job SET
    state = CASE WHEN given.value->>5 IS NULL THEN $waiting ELSE $failed END,
    due_at = CASE WHEN given.value->>5 IS NULL THEN coalesce($now + CAST(given.value->>2 AS BIGINT), due_at)
                  ELSE $now END,
    lease = NULL,
    progress = coalesce(given.value->>3, progress),
    history = coalesce(given.value->>4, history),
    reason = given.value->>5,
    error = given.value->>6,
    pattern = given.value->>7
FROM $rows(:moves) AS given WHERE job.id = given.value->>0 AND job.lease = given.value->>1;

-- name: next_due
SELECT value, (SELECT min(due_at) FROM $jobs WHERE state = $waiting AND queue = value) FROM $texts(:queues);

-- name: held
SELECT id FROM $jobs WHERE (id, lease) IN (SELECT key, value FROM $pairs(:leases));

-- name: recover
-- The lease stays on the row: a late outcome is still welcome until another claim replaces it.
UPDATE $jobs SET state = $waiting, lost = lost + :lost
WHERE state = $running AND substr(lease, 1, length(:prefix)) = :prefix
RETURNING id;

-- name: recover_expired
UPDATE $jobs SET state = $waiting, lost = lost + 1
WHERE seq IN (SELECT seq FROM $jobs WHERE state = $running AND lease_until <= $now LIMIT 5000 $skip_locked);

-- name: counts
-- Counting takes time, so of ready and delayed jobs it counts the ready if they are few.
WITH size AS MATERIALIZED (
    SELECT queue, CAST(sum(live) AS BIGINT) AS live, CAST(sum(failed) AS BIGINT) AS failed,
        (SELECT count(*) FROM $jobs WHERE state = $running AND queue = part.queue) AS running,
        (SELECT count(*) FROM (
            SELECT 1 FROM $jobs WHERE state = $waiting AND queue = part.queue AND due_at <= $now LIMIT 1000
        ) AS few) AS ready
    FROM $sizes AS part GROUP BY queue)
SELECT queue, live, failed, running,
    CASE WHEN ready < 1000 THEN live - running - ready
         ELSE (SELECT count(*) FROM $jobs WHERE state = $waiting AND queue = size.queue AND due_at > $now) END,
    (SELECT $now - min(due_at) FROM $jobs WHERE state = $waiting AND queue = size.queue)
FROM size WHERE live > 0 OR failed > 0;

-- name: page_failed
SELECT id, queue, name, state, due_at, size, reason, error, seq FROM $jobs
WHERE state = $failed AND (due_at, seq) < (:due_at, :seq) AND due_at >= :since
  AND queue = coalesce(:queue, queue) AND name = coalesce(:job, name) AND substr(pattern, 1, length(:error)) = :error
ORDER BY due_at DESC, seq DESC LIMIT :limit;

-- name: failure_groups
SELECT queue, name, pattern, count(*), max(due_at) FROM $jobs
WHERE state = $failed AND due_at >= :since
  AND queue = coalesce(:queue, queue) AND name = coalesce(:job, name) AND substr(pattern, 1, length(:error)) = :error
GROUP BY queue, name, pattern ORDER BY 4 DESC, 5 DESC LIMIT :limit;

-- name: page_live
-- Names are filtered by the caller, so that a rare one can't make this scan a whole queue.
SELECT id, queue, name, state, due_at, size, reason, error, seq FROM $jobs
WHERE state = :state AND (queue, due_at, seq) > (:queue, :due_at, :seq) AND queue <= :last_queue
ORDER BY queue, due_at, seq LIMIT :limit;

-- name: find
SELECT id FROM $jobs WHERE id >= :prefix AND id < :prefix || '~' ORDER BY id LIMIT :limit;

-- name: get
SELECT id, queue, name, state, due_at, size, reason, error, $body, lease, progress, history
FROM $jobs WHERE id IN (SELECT value FROM $texts(:ids));

-- name: revive
UPDATE $jobs SET state = $waiting, due_at = $now, lost = 0, progress = NULL, reason = NULL, error = NULL,
    pattern = NULL
WHERE id IN (SELECT value FROM $texts(:ids)) AND +state = $failed
RETURNING id, queue;

-- name: remove
DELETE FROM $jobs WHERE id IN (SELECT value FROM $texts(:ids)) AND +state = :state RETURNING id;

-- name: cells
SELECT name, value FROM $cells
WHERE name >= :prefix AND name < :prefix || :last_character AND coalesce(expires_at > $now, true) ORDER BY name;

-- name: check_cells
SELECT $refuse('') FROM $rows(:cells) AS given
WHERE given.value->>3 <> coalesce(
    (SELECT cell.value FROM $cells AS cell WHERE name = given.value->>0 AND coalesce(expires_at > $now, true)), '');

-- name: put_cells
INSERT INTO $cells (name, value, expires_at)
SELECT value->>0, value->>1, $now + CAST(value->>2 AS BIGINT) FROM $rows(:cells) WHERE value->>1 IS NOT NULL
ON CONFLICT (name) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at;

-- name: delete_cells
DELETE FROM $cells WHERE name IN (SELECT value FROM $texts(:names));

-- name: expire_cells
DELETE FROM $cells
WHERE name IN (SELECT name FROM $cells WHERE expires_at <= $now LIMIT 5000 $skip_locked);

