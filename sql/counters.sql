-- Each counter of each kernel, pass and zone, over the executions that measured it. `total` is the
-- figure for a count, such as of bytes, and `mean` for a ratio, such as occupancy.
WITH executions AS (
    SELECT
        api, kind, name, counter, value,
        CASE WHEN kind IN ('group', 'pass', 'zone', 'submit') THEN 1 ELSE count END AS calls
    FROM measurements
)
SELECT
    name, kind, api, counter,
    sum(calls) AS measured,
    sum(value) AS total,
    sum(value * calls) / sum(calls) AS mean
FROM executions
GROUP BY name, kind, api, counter
ORDER BY name, kind, api, counter;
