-- For each kernel, pass and zone that several ranks ran: the rank that spent longest in it.
WITH totals AS (
    SELECT name, kind, api, rank, sum(end_ns - start_ns) AS total_ns
    FROM events
    WHERE rank IS NOT NULL
        AND start_ns IS NOT NULL
        AND thread IS NULL
        AND kind NOT IN ('frame', 'sample')
        AND (kind <> 'submit' OR array_size(members) > 0)
    GROUP BY name, kind, api, rank
),
placed AS (
    SELECT
        *,
        row_number() OVER (PARTITION BY name, kind, api ORDER BY total_ns DESC, rank) AS place,
        CAST(floor(avg(total_ns) OVER (PARTITION BY name, kind, api)) AS BIGINT) AS mean_total_ns,
        count(*) OVER (PARTITION BY name, kind, api) AS ranks
    FROM totals
)
SELECT name, kind, api, rank, total_ns, mean_total_ns, ranks
FROM placed
WHERE place = 1 AND ranks > 1
ORDER BY total_ns - mean_total_ns DESC, name;
