-- The views that the queries read, for Spark. First: SET folder = the/parquet/folder;
CREATE OR REPLACE TEMPORARY VIEW events USING parquet OPTIONS (path '${folder}');

CREATE OR REPLACE TEMPORARY VIEW members AS
SELECT api, start_ns, explode(members) AS member FROM events;
