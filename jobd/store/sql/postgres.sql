-- name: schema
CREATE TABLE $format (version integer NOT NULL);
INSERT INTO $format VALUES (1);

-- A queue's table turns over many times between two of the default vacuums, and its head fills with dead rows.
CREATE TABLE $jobs (
    seq bigint GENERATED ALWAYS AS IDENTITY,
    due_at bigint NOT NULL,
    lease_until bigint,
    state integer NOT NULL DEFAULT $waiting,
    size integer NOT NULL,
    lost integer NOT NULL DEFAULT 0,
    id text COLLATE "C" PRIMARY KEY,
    queue text COLLATE "C" NOT NULL,
    name text COLLATE "C" NOT NULL,
    lane text COLLATE "C" NOT NULL DEFAULT '',
    lease text COLLATE "C",
    rules text,
    unique_key text COLLATE "C",
    until_started boolean,
    reason text,
    error text,
    pattern text COLLATE "C",
    progress text,
    history text,
    body text NOT NULL
) WITH ($vacuum);
CREATE INDEX jobs_in_order ON $jobs (state, queue, lane, due_at, seq);
CREATE INDEX jobs_unique ON $jobs (unique_key) WHERE unique_key IS NOT NULL AND reason IS NULL;
CREATE INDEX jobs_failed ON $jobs (due_at, seq) WHERE reason IS NOT NULL;
-- Its condition is spelt another way, or the planner would read and sort all of it for each page of failed jobs.
CREATE INDEX jobs_by_error ON $jobs (queue, name, pattern, due_at, lane) WHERE reason <> '';

-- A queue's size is the sum of its rows. A writer adds to one that no other has locked, so none waits.
CREATE TABLE $sizes (
    part bigint GENERATED ALWAYS AS IDENTITY,
    queue text COLLATE "C",
    live bigint NOT NULL,
    failed bigint NOT NULL,
    PRIMARY KEY (queue, part)
) WITH (fillfactor = 20, $vacuum);

CREATE FUNCTION $schema.add_to_size(name text, more_live bigint, more_failed bigint) RETURNS void AS $$body$$
DECLARE free bigint;
BEGIN
    SELECT part INTO free FROM $sizes WHERE queue = name LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE $sizes SET live = live + more_live, failed = failed + more_failed WHERE queue = name AND part = free;
    ELSE
        INSERT INTO $sizes (queue, live, failed) VALUES (name, more_live, more_failed);
    END IF;
END $$body$$ LANGUAGE plpgsql;

CREATE FUNCTION $schema.count_rows() RETURNS trigger AS $$body$$
DECLARE sign integer = CASE WHEN TG_OP = 'INSERT' THEN 1 ELSE -1 END;
BEGIN
    PERFORM $schema.add_to_size(queue, sign * (count(*) - count(reason)), sign * count(reason))
    FROM changed GROUP BY queue;
    RETURN NULL;
END $$body$$ LANGUAGE plpgsql;

CREATE FUNCTION $schema.count_failed() RETURNS trigger AS $$body$$
BEGIN
    PERFORM $schema.add_to_size(queue, -sum(more), sum(more)) FROM (
        SELECT queue, 1 AS more FROM changed WHERE reason IS NOT NULL
        UNION ALL
        SELECT queue, -1 FROM earlier WHERE reason IS NOT NULL) AS failed
    GROUP BY queue;
    RETURN NULL;
END $$body$$ LANGUAGE plpgsql;

CREATE TRIGGER count_insert AFTER INSERT ON $jobs REFERENCING NEW TABLE AS changed
FOR EACH STATEMENT EXECUTE FUNCTION $schema.count_rows();
CREATE TRIGGER count_delete AFTER DELETE ON $jobs REFERENCING OLD TABLE AS changed
FOR EACH STATEMENT EXECUTE FUNCTION $schema.count_rows();
CREATE TRIGGER count_failed AFTER UPDATE ON $jobs REFERENCING OLD TABLE AS earlier NEW TABLE AS changed
FOR EACH STATEMENT EXECUTE FUNCTION $schema.count_failed();

CREATE FUNCTION $schema.refuse(what text) RETURNS boolean AS $$body$$
BEGIN
    RAISE EXCEPTION USING ERRCODE = 'JD001', MESSAGE = what;
END $$body$$ LANGUAGE plpgsql;

CREATE TABLE $lanes (
    queue text COLLATE "C",
    lane text COLLATE "C",
    vests_at bigint,
    not_before bigint NOT NULL DEFAULT 0,
    held_until bigint NOT NULL DEFAULT 0,
    keep_until bigint,
    rules text,
    starts text,
    taken bigint NOT NULL DEFAULT 0,
    taken_at bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (lane, queue)
) WITH ($vacuum);
-- No two of these can serve one statement, so no estimate can make the planner walk a whole queue.
CREATE INDEX lanes_in_order ON $lanes (queue, vests_at) WHERE vests_at <> -1;
CREATE INDEX lanes_marked ON $lanes (vests_at) WHERE vests_at = -1;
CREATE INDEX lanes_kept ON $lanes (keep_until) WHERE keep_until IS NOT NULL;

CREATE TABLE $turns (
    queue text COLLATE "C" PRIMARY KEY,
    lease text NOT NULL,
    holder text NOT NULL,
    lease_until bigint NOT NULL,
    plain_turn bigint NOT NULL DEFAULT 0,
    starts text,
    taken bigint NOT NULL DEFAULT 0,
    taken_at bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 20, $vacuum);

CREATE TABLE $cells (name text COLLATE "C" PRIMARY KEY, value text NOT NULL, expires_at bigint) WITH ($vacuum);
CREATE INDEX cells_expiring ON $cells (expires_at) WHERE expires_at IS NOT NULL;

-- name: create
-- The tables are looked for in the catalogue itself, which shows what the lock's last holder has made.
DO $$create$$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '$schema_name') THEN
        CREATE SCHEMA $schema;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '$schema_name' AND tablename = 'format') THEN
        EXECUTE :schema;
        -- A function keeps its plan, as a prepared statement would, and no pooler minds.
        EXECUTE format('CREATE FUNCTION $schema.insert_job(_id text, _queue text, _name text, _body text, _delay bigint,
            _at bigint, _now bigint) RETURNS void LANGUAGE plpgsql AS %L', 'BEGIN ' || :insert || '; END');
    END IF;
END $$create$$;

-- name: call_insert
SELECT $schema.insert_job(:id, :queue, :name, :body, :delay, :at, $now);

-- name: stamps
-- A queue's stamp changes whenever a job enters or leaves it.
SELECT queue, sum(CAST(CAST(xmin AS text) AS bigint)) FROM $sizes GROUP BY queue;

-- name: vacuum
VACUUM (SKIP_LOCKED, TRUNCATE false, INDEX_CLEANUP on) $jobs, $lanes;

-- name: is_swollen
SELECT sum(live + failed) < 1000 AND pg_total_relation_size('$jobs') + pg_total_relation_size('$lanes') > 8e6 FROM $sizes;

-- name: cut_tails
VACUUM (SKIP_LOCKED, INDEX_CLEANUP on) $jobs, $lanes;

-- name: tables_to_rewrite
-- An index shrinks only when it is rebuilt. That shuts everyone out, so the table must be small enough to take no time.
SELECT CAST(it AS text) FROM unnest(CAST(ARRAY['$jobs', '$lanes'] AS regclass[])) AS it
WHERE pg_table_size(it) < 2e6 AND pg_indexes_size(it) > 2e6;

-- name: rewrite
VACUUM (FULL, SKIP_LOCKED);

-- name: lock
SELECT pg_advisory_xact_lock(hashtext('jobd'), hashtext('$schema_name'));

-- name: notify
SELECT pg_notify('$schema_name', :queues);

-- name: vitals
SELECT CAST(sum(pg_total_relation_size(oid)) AS bigint), current_setting('fsync'), current_setting('synchronous_commit'),
    current_setting('autovacuum'), current_setting('server_encoding')
FROM pg_class WHERE relkind = 'r' AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = '$schema_name');

-- name: claim
-- Materialized: as a subquery, a LIMIT with SKIP LOCKED can run more than once and claim too many.
WITH head AS MATERIALIZED (
    SELECT job.ctid, job.size, CAST(wanted.value AS bigint) AS duration
    FROM json_each_text(:queues) AS wanted, LATERAL (
        SELECT ctid, size FROM $jobs WHERE state = $waiting AND queue = wanted.key AND lane = '' AND due_at <= $now
        ORDER BY due_at, seq LIMIT :limit FOR UPDATE SKIP LOCKED) AS job
    WHERE NOT EXISTS (
        SELECT FROM json_object_keys(:queues) AS name, LATERAL (
            SELECT FROM $lanes WHERE queue = name AND vests_at <= $now $and_unmarked
            ORDER BY vests_at LIMIT 1) AS vested)
    LIMIT :limit
)
UPDATE $jobs AS job SET state = $running, lease = :lease, lease_until = $now + chosen.duration
FROM (SELECT * FROM head LIMIT greatest(:idle, :bytes / (SELECT coalesce(max(size), 0) + 1 FROM head))) AS chosen
WHERE job.ctid = chosen.ctid
RETURNING id, queue, name, $body, due_at, lost, progress, history, unique_key IS NOT NULL;

-- name: claim_lanes
WITH head AS MATERIALIZED (
    SELECT job.ctid, job.size FROM json_array_elements_text(:lanes) AS given, LATERAL (
        SELECT ctid, size FROM $jobs WHERE state = $waiting AND queue = :queue AND lane = given.value AND due_at <= $now
        ORDER BY due_at, seq LIMIT :count FOR UPDATE SKIP LOCKED) AS job
    WHERE coalesce((SELECT not_before FROM $lanes WHERE queue = :queue AND lane = given.value), 0) <= $now
)
UPDATE $jobs AS job SET state = $running, lease = :lease, lease_until = $now + :duration
FROM (SELECT * FROM head LIMIT greatest(:idle, :bytes / (SELECT coalesce(max(size), 0) + 1 FROM head))) AS chosen
WHERE job.ctid = chosen.ctid
RETURNING id, queue, name, $body, due_at, lost, progress, history, coalesce(rules, unique_key) IS NOT NULL;

-- name: delete_done
DELETE FROM $jobs AS job USING json_each_text(:leases) AS given WHERE job.id = given.key AND job.lease = given.value;
