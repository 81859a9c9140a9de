-- The views that the queries read, for DuckDB. First: SET VARIABLE folder = 'the/parquet/folder';
CREATE OR REPLACE VIEW events AS
SELECT * FROM read_parquet(getvariable('folder') || '/*/*/*.parquet', hive_partitioning = false);

CREATE OR REPLACE VIEW members AS
SELECT api, start_ns, unnest(members) AS member FROM events;

CREATE OR REPLACE MACRO array_size(list) AS len(list);
