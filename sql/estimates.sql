-- Under a budget: the total that each kernel would have had with every call timed, as `warpglass
-- report` estimates it. A call that was timed with the chance p stands for (1 - p) / p others.
WITH executions AS (
    SELECT api, kind, name, count, end_ns - start_ns AS ns, chance
    FROM events
    WHERE thread IS NULL AND kind NOT IN ('frame', 'sample', 'group', 'pass', 'zone', 'submit')
    UNION ALL
    SELECT api, member.kind, member.name, member.count, NULL, chance FROM members
),
sums AS (
    SELECT
        name, kind, api,
        sum(count) AS calls,
        sum(CASE WHEN chance IS NULL THEN count ELSE 0 END) AS unsampled,
        sum(ns) AS timed_ns,
        sum(coalesce(ns, 0) * (1 / chance - 1)) AS weighted_ns,
        sum(count * (1 / chance - 1)) AS weighted_calls
    FROM executions
    GROUP BY name, kind, api
)
SELECT
    name, kind, api, calls, unsampled,
    timed_ns + CAST(round(unsampled * weighted_ns / weighted_calls) AS BIGINT) AS estimate_ns
FROM sums
WHERE timed_ns IS NOT NULL AND unsampled > 0 AND weighted_calls > 0
ORDER BY estimate_ns DESC, name;
