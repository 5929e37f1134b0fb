-- A workload for a real program, run as: sqlite3 :memory: '.read tests/workloads/queries.sql'
-- It builds a table and an index, and then sorts, groups and joins. Tests expect sqlite3's stacks to be complete.
CREATE TABLE item AS
	WITH RECURSIVE counter(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM counter WHERE id < 250000)
	SELECT id, id * 7919 % 1000 AS kind, printf('item %x', id * 2654435761 % 1000003) AS name FROM counter;
CREATE INDEX item_by_name ON item(name);
SELECT count(*) FROM (SELECT kind, group_concat(upper(name)) FROM item GROUP BY kind ORDER BY 2);
SELECT count(*) FROM item AS a JOIN item AS b ON a.name = b.name WHERE a.name LIKE '%a%';
