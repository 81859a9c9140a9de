-- The views that the queries read, for Spark. First: SET folder = the/parquet/folder;
CREATE OR REPLACE TEMPORARY VIEW events USING parquet OPTIONS (path '${folder}');

CREATE OR REPLACE TEMPORARY VIEW members AS
SELECT *, explode(members) AS member FROM events;

CREATE OR REPLACE TEMPORARY VIEW measurements AS
SELECT api, kind, name, count, explode(counters) AS (counter, value) FROM events;
