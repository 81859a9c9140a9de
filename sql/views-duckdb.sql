-- The views that the queries read, for DuckDB. First: SET VARIABLE folder = 'the/parquet/folder';
CREATE OR REPLACE VIEW events AS
SELECT *
FROM read_parquet(getvariable('folder') || '/*/*/*.parquet', hive_partitioning = false, union_by_name = true);

CREATE OR REPLACE VIEW members AS
SELECT *, unnest(members) AS member FROM events;

CREATE OR REPLACE VIEW measurements AS
SELECT api, kind, name, count, unnest(map_keys(counters)) AS counter, unnest(map_values(counters)) AS value
FROM events;

CREATE OR REPLACE MACRO array_size(list) AS len(list);
