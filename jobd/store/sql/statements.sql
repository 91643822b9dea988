-- The statements that every dialect shares. Batches arrive as one JSON parameter:
-- `rows` walks an array of arrays, `texts` an array of text, `pairs` an object of text.

-- name: now
SELECT $now;

-- name: format
SELECT version FROM $format;

-- name: insert
INSERT INTO $jobs (id, queue, name, size, due_at, body)
SELECT value->>0, value->>1, value->>2, octet_length(value->>3),
       coalesce(CAST(value->>5 AS BIGINT), $now + coalesce(CAST(value->>4 AS BIGINT), 0)), value->>3
FROM $rows(:jobs) WHERE true
ON CONFLICT DO NOTHING;

-- name: insert_one
-- The usual dispatch, for which unpacking a batch would be a good part of the work.
INSERT INTO $jobs (id, queue, name, size, due_at, body)
VALUES (:id, :queue, :name, octet_length(:body), coalesce(:at, $now + :delay), :body) ON CONFLICT DO NOTHING;

-- name: check_size
SELECT $refuse(queue) FROM $sizes WHERE queue = :queue GROUP BY queue HAVING sum(live) > :max_size;

-- name: move
UPDATE $jobs AS job SET
    state = CASE WHEN given.value->>5 IS NULL THEN $waiting ELSE $failed END,
    due_at = CASE WHEN given.value->>5 IS NOT NULL THEN $now
                  WHEN lane <> '' AND (CAST(given.value->>8 AS TEXT) IN ('1', 'true')
                                       OR CAST($json(rules)->>1 AS TEXT) IN ('1', 'true')) THEN due_at
                  ELSE coalesce($now + CAST(given.value->>2 AS BIGINT), due_at) END,
    lease = NULL,
    -- It stays set on a job that has ever started.
    lease_until = CASE WHEN coalesce(given.value->>3, progress) IS NOT NULL THEN lease_until END,
    progress = coalesce(given.value->>3, progress),
    history = coalesce(given.value->>4, history),
    reason = given.value->>5,
    error = given.value->>6,
    pattern = given.value->>7
FROM $rows(:moves) AS given WHERE job.id = given.value->>0 AND job.lease = given.value->>1;

-- name: next_due
SELECT value,
    (SELECT min(due_at) FROM $jobs WHERE state = $waiting AND queue = value AND lane = ''),
    (SELECT min(vests_at) FROM $lanes WHERE queue = value $and_unmarked)
FROM $texts(:queues);

-- name: held
SELECT job.id FROM $pairs(:leases) AS given CROSS JOIN $jobs AS job WHERE job.id = given.key AND job.lease = given.value;

-- name: recover
-- The lease stays on the row: a late outcome is still welcome until another claim replaces it.
UPDATE $jobs SET state = $waiting, lost = lost + :lost
WHERE id IN (
    SELECT id FROM $jobs WHERE state = $running AND substr(lease, 1, length(:prefix)) = :prefix $skip_locked)
RETURNING id;

-- name: recover_expired
UPDATE $jobs SET state = $waiting, lost = lost + 1
WHERE id IN (SELECT id FROM $jobs WHERE state = $running AND lease_until <= $now LIMIT 5000 $skip_locked);

-- name: counts
-- Counting takes time, so of the plain jobs it counts the ready if they are few, and else the delayed.
WITH size AS MATERIALIZED (
    SELECT queue, CAST(sum(live) AS BIGINT) AS live, CAST(sum(failed) AS BIGINT) AS failed,
        (SELECT count(*) FROM $jobs WHERE state = $running AND queue = part.queue) AS running,
        (SELECT count(*) FROM (
            SELECT 1 FROM $jobs WHERE state = $waiting AND queue = part.queue AND lane = '' AND due_at <= $now
            LIMIT 1000) AS few) AS ready
    FROM $sizes AS part GROUP BY queue
), laned AS MATERIALIZED (
    SELECT job.queue, count(*) AS waiting, count(*) FILTER (WHERE due_at > $now) AS delayed, min(due_at) AS first_due
    FROM $jobs AS job WHERE state = $waiting AND job.queue IN (SELECT queue FROM size) AND lane > ''
    GROUP BY job.queue)
SELECT size.queue, live, failed, running,
    coalesce(laned.delayed, 0) + CASE WHEN ready < 1000 THEN live - running - ready - coalesce(laned.waiting, 0) ELSE (
        SELECT count(*) FROM $jobs WHERE state = $waiting AND queue = size.queue AND lane = '' AND due_at > $now) END,
    $now - (SELECT min(due_at) FROM $jobs WHERE state = $waiting AND queue = size.queue AND lane = ''),
    $now - laned.first_due
FROM size LEFT JOIN laned ON laned.queue = size.queue WHERE live > 0 OR failed > 0;

-- name: page_failed
SELECT id, queue, name, state, due_at, size, reason, error, lane, seq FROM $jobs
WHERE reason IS NOT NULL AND (due_at, seq) < (:due_at, :seq) AND due_at >= :since
  AND queue = coalesce(:queue, queue) AND name = coalesce(:job, name) AND substr(pattern, 1, length(:error)) = :error
  AND (:lane = '' OR substr(lane, 1, length(:lane)) = :lane)
ORDER BY due_at DESC, seq DESC LIMIT :limit;

-- name: failure_groups
SELECT queue, name, pattern, count(*), max(due_at) FROM $jobs
WHERE reason <> '' AND due_at >= :since
  AND queue = coalesce(:queue, queue) AND name = coalesce(:job, name) AND substr(pattern, 1, length(:error)) = :error
  AND (:lane = '' OR substr(lane, 1, length(:lane)) = :lane)
GROUP BY queue, name, pattern ORDER BY 4 DESC, 5 DESC LIMIT :limit;

-- name: page_live
-- Names are filtered by the caller, so that a rare one can't make this scan a whole queue.
SELECT id, queue, name, state, due_at, size, reason, error, lane, seq FROM $jobs
WHERE state = :state AND (queue, lane, due_at, seq) > (:queue, :lane, :due_at, :seq)
  AND (queue, lane) <= (:last_queue, :last_lane)
ORDER BY queue, lane, due_at, seq LIMIT :limit;

-- name: find
SELECT id FROM $jobs WHERE id >= :prefix AND id < :prefix || '~' ORDER BY id LIMIT :limit;

-- name: get
SELECT id, queue, name, state, due_at, size, reason, error, lane, $body, lease, progress, history
FROM $jobs WHERE id IN (SELECT value FROM $texts(:ids));

-- name: revive
UPDATE $jobs AS job SET state = $waiting, due_at = $now, lost = 0, lease_until = NULL, progress = NULL,
    reason = NULL, error = NULL, pattern = NULL
WHERE id IN (
    SELECT max(id) FROM $jobs WHERE id IN (SELECT value FROM $texts(:ids)) AND +state = $failed
    GROUP BY coalesce(unique_key, id))
  AND (unique_key IS NULL OR NOT EXISTS (
    SELECT 1 FROM $jobs AS twin WHERE twin.unique_key = job.unique_key AND twin.reason IS NULL))
RETURNING id, queue;

-- name: remove
DELETE FROM $jobs WHERE id IN (SELECT value FROM $texts(:ids)) AND +state = :state RETURNING id;

-- name: states
SELECT id, state FROM $jobs WHERE id IN (SELECT value FROM $texts(:ids));

-- name: check_states
SELECT $refuse('') WHERE :count <> (SELECT count(*) FROM (
    SELECT 1 FROM $jobs WHERE id IN (SELECT value FROM $texts(:ids)) AND +state = :state $skip_locked) AS found);

-- name: cells
SELECT name, value FROM $cells
WHERE name >= :first AND name < :end AND coalesce(expires_at > $now, true) ORDER BY name LIMIT :limit;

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

