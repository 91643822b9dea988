-- Lanes and unique keys. A lane has a row while jobs wait in it, or while it must remember a rate or a hold.
-- Whatever may change a lane first marks it, with a `vests_at` of -1; the two `settle` statements then
-- compute every marked pointer from the lane's jobs.

-- name: insert_tied
-- In an ordered lane a time in the past counts as now, or the job would overtake one that is being retried.
INSERT INTO $jobs (id, queue, name, size, due_at, body, lane, rules, unique_key, until_started)
SELECT value->>0, value->>1, value->>2, octet_length(value->>3),
    $greatest(coalesce(CAST(value->>5 AS BIGINT), $now + coalesce(CAST(value->>4 AS BIGINT), 0)),
              CASE WHEN CAST($json(value->>7)->>1 AS TEXT) IN ('1', 'true') THEN $now ELSE 0 END)
        + CASE WHEN EXISTS (SELECT 1 FROM $jobs WHERE unique_key = value->>8 AND reason IS NULL)
               THEN $parked ELSE 0 END,
    value->>3, coalesce(value->>6, ''), value->>7, value->>8,
    coalesce(CAST(value->>9 AS TEXT) IN ('1', 'true'), false)
FROM $rows(:jobs)
WHERE value->>8 IS NULL OR NOT EXISTS (
    SELECT 1 FROM $jobs WHERE unique_key = value->>8 AND reason IS NULL
      AND NOT (until_started AND lease_until IS NOT NULL))
ON CONFLICT DO NOTHING;

-- name: key_holders
SELECT unique_key, coalesce(max(id) FILTER (WHERE NOT (until_started AND lease_until IS NOT NULL)), max(id)) FROM $jobs
WHERE unique_key IN (SELECT value FROM $texts(:keys)) AND reason IS NULL
GROUP BY unique_key;

-- name: check_lane_size
-- Counting takes time, and no lane holds more than its queue.
SELECT $refuse(:queue || ' ' || value) FROM $texts(:lanes)
WHERE (SELECT sum(live) FROM $sizes WHERE queue = :queue) > :most AND (SELECT count(*) FROM (
    SELECT 1 FROM $jobs WHERE state IN ($waiting, $running) AND queue = :queue AND lane = value LIMIT :most + 1
) AS few) > :most;

-- name: mark_pushed
-- New rules end a wait that the old rate imposed, but not a hold.
INSERT INTO $lanes AS it (queue, lane, rules, vests_at)
SELECT queue, lane, rules, -1 FROM $jobs WHERE id IN (
    SELECT max(id) FROM $jobs WHERE id IN (SELECT value FROM $texts(:ids)) GROUP BY queue, lane)
ON CONFLICT (queue, lane) DO UPDATE SET vests_at = -1, rules = excluded.rules,
    not_before = CASE WHEN it.rules <> coalesce(excluded.rules, '') THEN it.held_until ELSE it.not_before END;

-- name: mark_jobs
-- The twins' lanes too, since they may be about to leave their parking.
INSERT INTO $lanes (queue, lane, rules, vests_at)
SELECT queue, lane, max(rules), -1 FROM (
    SELECT queue, lane, rules FROM $jobs WHERE id IN (SELECT value FROM $texts(:ids))
    UNION ALL
    SELECT queue, lane, rules FROM $jobs WHERE reason IS NULL
      AND unique_key IN (SELECT unique_key FROM $jobs WHERE id IN (SELECT value FROM $texts(:ids)))
) AS touched WHERE lane <> '' GROUP BY queue, lane
ON CONFLICT (queue, lane) DO UPDATE SET vests_at = -1;

-- name: mark_recovered
INSERT INTO $lanes (queue, lane, rules, vests_at)
SELECT queue, lane, max(rules), -1 FROM $jobs
WHERE state = $running AND lane <> '' AND (substr(lease, 1, length(:prefix)) = :prefix OR lease_until <= :ended * $now)
GROUP BY queue, lane
ON CONFLICT (queue, lane) DO UPDATE SET vests_at = -1;

-- name: mark_forgettable
UPDATE $lanes SET vests_at = -1, keep_until = NULL
WHERE keep_until <= coalesce((SELECT keep_until FROM $lanes WHERE keep_until <= $now ORDER BY 1 LIMIT 1 OFFSET 5000), $now);

-- name: hold_lanes
UPDATE $lanes AS it SET not_before = $greatest(not_before, held.ends), held_until = $greatest(held_until, held.ends),
    keep_until = $greatest(coalesce(keep_until, 0), held.ends)
FROM (
    SELECT job.queue, job.lane, $now + max(CAST(given.value->>2 AS BIGINT)) AS ends
    FROM $rows(:moves) AS given CROSS JOIN $jobs AS job
    WHERE job.id = given.value->>0 AND job.lane <> '' AND given.value->>2 IS NOT NULL
      AND (CAST(given.value->>8 AS TEXT) IN ('1', 'true') OR CAST($json(job.rules)->>1 AS TEXT) IN ('1', 'true'))
    GROUP BY job.queue, job.lane) AS held
WHERE it.queue = held.queue AND it.lane = held.lane;

-- name: lift_holds
UPDATE $lanes SET vests_at = -1, not_before = 0, held_until = 0
WHERE queue = :queue AND lane >= :lane AND lane <= :last_lane AND held_until > $now
RETURNING lane;

-- name: lift_for_removed
-- An ordered lane is held for the sake of the one job in it that has been tried.
UPDATE $lanes AS it SET not_before = 0, held_until = 0
WHERE vests_at = -1 AND held_until > 0 AND CAST($json(rules)->>1 AS TEXT) IN ('1', 'true') AND (queue, lane) IN (
    SELECT queue, lane FROM $jobs
    WHERE id IN (SELECT value FROM $texts(:ids)) AND +state = :state AND reason IS NULL AND progress IS NOT NULL);

-- name: unpark
UPDATE $jobs SET due_at = due_at - $parked
WHERE reason IS NULL AND due_at >= $parked AND unique_key IN (
    SELECT unique_key FROM $jobs
    WHERE id IN (SELECT value FROM $texts(:ids)) AND +state IN (:state, :or_state) AND reason IS NULL);

-- name: settle_empty
DELETE FROM $lanes AS it WHERE vests_at = -1 AND keep_until IS NULL
  AND NOT EXISTS (SELECT 1 FROM $jobs WHERE state = $waiting AND queue = it.queue AND lane = it.lane);

-- name: settle_pointers
-- A full lane is looked at again in a second, in case one of its running jobs dates from before its limit.
UPDATE $lanes AS it SET vests_at = (
    SELECT $greatest(due_at, it.not_before, CASE WHEN it.rules IS NOT NULL AND CAST($json(it.rules)->>0 AS BIGINT) <= (
        SELECT count(*) FROM $jobs WHERE state = $running AND queue = it.queue AND lane = it.lane
    ) THEN $now + 1000 ELSE 0 END)
    FROM $jobs WHERE state = $waiting AND queue = it.queue AND lane = it.lane ORDER BY due_at LIMIT 1)
WHERE vests_at = -1;

-- name: lease_queue
INSERT INTO $turns AS it (queue, lease, holder, lease_until) VALUES (:queue, :lease, :holder, $now + :duration)
ON CONFLICT (queue) DO UPDATE SET lease = excluded.lease, holder = excluded.holder, lease_until = excluded.lease_until
WHERE it.lease_until <= $now OR it.holder = excluded.holder;

-- name: peek_queue
SELECT $now, CASE WHEN lease <> :lease THEN lease_until END,
    (SELECT $greatest(due_at, it.plain_turn) FROM $jobs
     WHERE state = $waiting AND queue = :queue AND lane = '' AND due_at <= $now ORDER BY due_at LIMIT 1),
    (SELECT count(*) FROM $jobs WHERE state = $running AND queue = :queue), starts, taken, taken_at
FROM $turns AS it WHERE queue = :queue;

-- name: peek_lanes
SELECT lane, vests_at, rules,
    CASE WHEN rules IS NULL THEN 0 ELSE
        (SELECT count(*) FROM $jobs WHERE state = $running AND queue = :queue AND lane = it.lane) END,
    starts, taken, taken_at
FROM $lanes AS it WHERE queue = :queue AND vests_at <= $now $and_unmarked
ORDER BY vests_at LIMIT (SELECT CASE WHEN lease = :lease THEN :limit ELSE 0 END FROM $turns WHERE queue = :queue);

-- name: check_queue_lease
UPDATE $turns SET lease_until = 0 WHERE queue = :queue AND lease = :queue_lease AND lease_until > $now;

-- name: drop_emptied
DELETE FROM $lanes AS it
WHERE queue = :queue AND lane IN (SELECT key FROM $pairs(:counts)) AND rules IS NULL AND keep_until IS NULL
  AND NOT EXISTS (SELECT 1 FROM $jobs WHERE state = $waiting AND queue = :queue AND lane = it.lane);

-- name: note_limits
UPDATE $lanes AS it SET not_before = $greatest(not_before, CAST(given.value->>2 AS BIGINT)), starts = given.value->>3
FROM $rows(:grants) AS given WHERE it.queue = given.value->>1 AND it.lane = given.value->>0;

-- name: note_turns
UPDATE $lanes AS it SET vests_at = -1, taken_at = $now, (taken, not_before, keep_until) = (
    SELECT count(*), CASE WHEN count(*) > 0 THEN $greatest(it.not_before, $now) ELSE it.not_before END,
        CASE WHEN count(*) > 0 AND $json(it.rules)->>2 IS NOT NULL
             THEN $greatest(coalesce(it.keep_until, 0), $now + CAST($json(it.rules)->>2 AS BIGINT) + 1)
             ELSE it.keep_until END
    FROM $jobs WHERE state = $running AND queue = :queue AND lane = it.lane AND lease = :lease)
WHERE queue = :queue AND lane IN (SELECT key FROM $pairs(:counts));

-- name: note_queue_turn
UPDATE $turns SET starts = :starts, taken_at = $now,
    taken = (SELECT count(*) FROM $jobs WHERE :starts IS NOT NULL AND state = $running AND queue = :queue AND lease = :lease),
    plain_turn = CASE WHEN :plain > 0 THEN $now ELSE plain_turn END
WHERE queue = :queue;

-- name: busiest_lanes
WITH busiest AS (
    SELECT lane, CAST(sum(waiting) AS BIGINT) AS waiting, CAST(sum(running) AS BIGINT) AS running,
        max(rules) AS rules
    FROM (
        SELECT * FROM (
            SELECT lane, count(*) AS waiting, 0 AS running, CAST(NULL AS TEXT) AS rules
            FROM $jobs WHERE state = $waiting AND queue = :queue AND lane >= :lane AND lane <= :last_lane
            GROUP BY lane ORDER BY 2 DESC, 1 LIMIT 2 * :limit + 1000) AS backlog
        UNION ALL
        SELECT lane, 0, count(*), max(rules)
        FROM $jobs WHERE state = $running AND queue = :queue AND lane >= :lane AND lane <= :last_lane GROUP BY lane
    ) AS parts GROUP BY lane ORDER BY sum(waiting) + sum(running) DESC, lane LIMIT :limit)
SELECT busiest.lane, coalesce(it.rules, busiest.rules), running, starts, coalesce(taken, 0), coalesce(taken_at, 0),
    (SELECT count(*) FROM $jobs WHERE state = $waiting AND queue = :queue AND lane = busiest.lane),
    (SELECT min(due_at) FROM $jobs WHERE state = $waiting AND queue = :queue AND lane = busiest.lane),
    coalesce(not_before, 0),
    (SELECT count(*) FROM $jobs WHERE state = $waiting AND queue = :queue AND lane = busiest.lane AND due_at <= $now)
FROM busiest LEFT JOIN $lanes AS it ON it.queue = :queue AND it.lane = busiest.lane
ORDER BY waiting + running DESC, busiest.lane;

